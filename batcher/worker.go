package batcher

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/batchguard/batchguard/internal/sched"
)

var (
	errGoexit  = errors.New("the function ended its goroutine")
	errOverran = errors.New("the batch was stopped, since it drove host RAM to critical")
)

// trivialBatch is about the time of a switch of threads. After a shorter batch, a
// worker that finds nothing to do lets callers run before it sleeps. They could
// otherwise come one by one, each with a switch.
const trivialBatch = 20 * time.Microsecond

// worker is a device's thread. It asks the scheduler for a task, does it without
// the lock, and reports how it went.
type worker struct {
	pool *Pool
	dev  *device
	wake chan struct{}

	// Written under the pool's lock, by the worker alone but for idle.
	idle    bool
	task    sched.Task
	model   *model // of the task
	batch   sched.Batch
	owner   owner
	payload payload // nil unless a batch is under way
	trace   batchTrace

	// The function's context, kept for as long as batches have the same parent.
	parent, ctx context.Context
	cancel      context.CancelCauseFunc

	returned payload // of a batch whose end has been reported
	gathers  bool    // with no task it yields, once, instead of sleeping
}

func startWorker(p *Pool, d *device) *worker {
	w := &worker{pool: p, dev: d, wake: make(chan struct{}, 1), cancel: func(error) {}}
	go w.work()
	return w
}

func (w *worker) work() {
	if !w.dev.info.Remote {
		// Never unlocked, so that the thread ends with the goroutine and takes
		// the runtime's state with it.
		runtime.LockOSThread()
	}
	ended := false
	defer func() {
		if !ended { // the user's code called runtime.Goexit, as t.Fatal does
			go w.restart()
		}
	}()
	for w.next() {
		w.do()
	}
	ended = true
}

// restart fails what the thread was doing when it ended, and goes on in a new one.
func (w *worker) restart() {
	switch w.task.Kind {
	case sched.Run:
		w.model.host.update(w.batch.Claim.Abandon)
		w.finish(sched.Result{Err: errGoexit, Kind: sched.DeviceLost}, DeviceLost)
	case sched.SetUp, sched.Reclaim, sched.TearDown:
		w.finishChore(errGoexit, sched.DeviceReading{})
	}
	w.release()
	w.pool.update(func() { w.pool.sched.ThreadEnded(w.dev.index, errGoexit, time.Now()) })
	w.work()
}

// next gets the worker's task. It returns false at the end.
func (w *worker) next() (more bool) {
	p := w.pool
	p.update(func() {
		more = !p.closed || len(p.models) > 0
		if !more {
			w.cancel(nil)
			w.dev.workers = slices.DeleteFunc(w.dev.workers, func(other *worker) bool { return other == w })
			return
		}
		now := time.Now()
		p.collect(false, now)
		w.ask(now)
		w.gathers = w.gathers && w.task.Kind == sched.Idle && len(p.posted) > 0
		if w.gathers { // it comes straight back, so the inboxes stay open and nobody need wake it
			return
		}
		if w.task.Kind == sched.Idle && len(p.posted) > 0 {
			p.applyEffects()
			p.collect(true, now)
			w.ask(now)
		}
		switch {
		case w.task.Kind == sched.Run:
			w.begin()
		case w.task.Kind != sched.Idle:
			w.model = p.models[w.task.Lane.Model]
		case p.sched.Changed(): // for the others: this one has just looked
			p.wakeWorkers()
			fallthrough
		default:
			if !w.idle {
				w.idle, p.idle = true, append(p.idle, w)
			}
		}
	})
	return more
}

func (w *worker) ask(now time.Time) {
	p := w.pool
	updateHosts(p.hosts, func() {
		w.task = p.sched.Next(w.dev.index, &w.batch, now)
		if w.task.Kind == sched.Idle && w.task.Short {
			for _, h := range p.hosts {
				h.notify(w.wake)
			}
		}
	})
}

func (w *worker) begin() {
	p, b := w.pool, &w.batch
	w.model, w.owner = p.models[b.Lane.Model], p.owners[b.Queue]
	w.payload = w.owner.load(b.Items, b.Shape.Items)
	w.trace.load(&w.model.hooks, w.owner, b.Items)
	if parent := w.owner.context(); parent != w.parent || w.ctx.Err() != nil {
		w.cancel(nil)
		w.parent = parent
		w.ctx, w.cancel = context.WithCancelCause(parent)
	}
	w.owner.moved()
}

func (w *worker) do() {
	m := w.model
	switch w.task.Kind {
	case sched.Idle:
		if w.gathers {
			w.gathers = false
			runtime.Gosched()
			return
		}
		sleep(w.wake, w.task.Until)
	case sched.Run:
		w.finish(w.run())
	case sched.Read:
		m.host.tidy(w.task.Short)
		reading := w.dev.read(true)
		w.pool.update(func() { w.task.Lane.Read(reading, time.Now()) })
	case sched.SetUp:
		err := m.setUp(w.dev)
		w.dev.read(true)
		w.finishChore(err, w.dev.driver.last)
	case sched.Reclaim:
		m.reclaim(m.ctx, w.dev)
		w.finishChore(nil, sched.DeviceReading{})
	case sched.TearDown:
		w.finishChore(m.tearDown(w.dev), sched.DeviceReading{})
	}
}

func (w *worker) finishChore(err error, reading sched.DeviceReading) {
	p, m, task := w.pool, w.model, w.task
	p.update(func() {
		w.task = sched.Task{}
		switch task.Kind {
		case sched.SetUp:
			task.Lane.SetUp(err, reading, time.Now())
		case sched.Reclaim:
			task.Lane.Reclaimed()
		default:
			m.torn = errors.Join(m.torn, err)
			task.Lane.TornDown(time.Now())
			p.applyEffects()
			if m.core.Gone() {
				delete(p.models, m.core)
				delete(p.owners, m.core.Callers())
				p.review()
			}
		}
	})
}

// run calls the function, and measures it.
func (w *worker) run() (r sched.Result, kind Kind) {
	m, b, ctx := w.model, &w.batch, w.ctx
	traced := w.trace.begin(ctx, &m.hooks)
	meter := m.host.startMeter(ctx, &b.Claim, b.Watch, b.Expected, w.dev, b.Memory)
	defer meter.halt() // if the function ends the goroutine
	start := time.Now()
	bad, err := w.payload.run(traced, w.dev.Device)
	overran := false
	if err != nil {
		r, kind = m.interpret(err)
		overran = errors.Is(context.Cause(ctx), errOverran)
		switch {
		case overran:
			r.Err, r.Kind, kind = Mark(fmt.Errorf("%w: %w", errOverran, err), HostOOM), sched.Overran, HostOOM
			m.reclaim(w.parent, w.dev)
		case ctx.Err() != nil && kind != DeviceLost:
			r.Kind = sched.Canceled
		case kind == DeviceOOM || kind == HostOOM:
			m.reclaim(ctx, w.dev)
		}
	}
	r.Bad, r.Took = bad, time.Since(start)
	r.Read = meter.end(overran, err == nil && !b.Rerun)
	if r.Read {
		r.Reading = w.dev.read(true)
		r.Device = meter.trace(r.Reading)
	}
	return r, kind
}

func (w *worker) finish(r sched.Result, kind Kind) {
	p, b := w.pool, &w.batch
	var report bool
	p.update(func() {
		now := time.Now()
		if b.Queue.IsJob() { // whether it keeps a canary depends on what waits
			p.collect(false, now)
		}
		var results bool
		results, report = b.Finish(r, now)
		if results {
			w.owner.storeResults(w.payload, b.Items, r.Bad)
		}
		p.applyEffects()
		w.gathers = r.Took < trivialBatch
		w.owner.moved()
		w.task, w.returned, w.payload = sched.Task{}, w.payload, nil
	})
	if w.trace.end != nil {
		w.trace.finish(w.event(r.Err, kind, r.Took, r.Kind == sched.Busy))
	}
	if hook := w.model.hooks.Batch; hook != nil && report {
		hook(w.event(r.Err, kind, r.Took, r.Kind == sched.Busy))
	}
	w.release()
}

func (w *worker) release() {
	if w.returned != nil {
		w.returned.release()
		w.returned = nil
	}
}

// giveUp ends the context of a batch that has hung. It runs under the pool's lock.
func (w *worker) giveUp(err error) {
	b := &w.batch
	w.cancel(nil)
	w.model.host.update(b.Claim.Abandon)
	w.owner.moved()
	emit(w.pool, w.model.hooks.Batch, w.event(err, Kind(b.HungKind()), time.Since(b.Started()), false))
}

func (w *worker) event(err error, kind Kind, took time.Duration, busy bool) BatchEvent {
	b := &w.batch
	return BatchEvent{
		Device: w.dev.info, Job: w.owner.name(), Items: len(b.Items), Units: b.Shape.Units, Reason: reasons[b.Reason],
		Waited: b.Waited, Took: took, Err: err, Kind: kind, Busy: busy,
	}
}
