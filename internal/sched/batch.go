package sched

import (
	"fmt"
	"slices"
	"time"

	"github.com/batchguard/batchguard/internal/hostplan"
	"github.com/batchguard/batchguard/internal/sizing"
)

const (
	// By default a batch has hung after timeoutFactor times what it should take,
	// and no sooner than shortTimeout; or than longTimeout, where nothing is
	// expected yet or giving up would not move the work to another device.
	timeoutFactor             = 20
	shortTimeout, longTimeout = time.Minute, 30 * time.Minute
	// A measurement serves for this long, and for this many batches, where they take next
	// to none of the host's room. Each sample takes a core from a model on the CPU.
	slightLasts, slightBatches = 500 * time.Millisecond, 5
)

// Batch is one call of the function.
type Batch struct {
	Queue  *Queue
	Lane   *Lane
	Items  []Item
	Shape  sizing.Shape // its Items are more where it is filled up to an allowed length
	Reason Reason
	Rerun  bool // its item has its result already

	Expected, Waited time.Duration
	Watch            Watch
	Memory           DeviceReading // before it
	// Claim is its host RAM, which whoever runs the batch ends.
	Claim hostplan.Claim

	plan    sizing.Plan
	caution int64
	from    *part // what is known against its items; nil: nothing
	canary  bool
	starved bool // it took all the items that there were, and had room for more
	proven  bool // the lane's last result was a success, later than the last failure of from

	number            int64
	started, deadline time.Time
	givenUp           bool
}

// Watch is how closely a batch's memory is to be measured.
type Watch int

// The degrees of watching.
const (
	Unwatched Watch = iota
	Loosely
	Closely // missing its peak could cost the host
)

// Result is how a batch went.
type Result struct {
	Err  error
	Kind Kind
	Bad  map[int]error // single items that failed, by their place in the batch
	Wait time.Duration // what a busy server asked for
	Took time.Duration

	Device  sizing.Trace
	Reading *DeviceReading // from after it, if the driver was asked
	Read    bool           // the host was
}

// begin commits the lane and the queue to the batch, whose items are chosen.
func (c *choice) begin() {
	t, q, l := c.turn, c.queue, c.lane
	b, m, d, now := t.batch, q.Model, t.device, t.now
	t.Kind, t.Lane, t.Short = Run, l, false
	m.batches++
	b.number, b.started, b.Expected, b.Memory = m.batches, now, l.Sizer.Duration(b.Shape.Units), l.memory
	b.proven = b.from != nil && l.failing == 0 && l.lastGood > b.from.failedAt
	b.deadline = now.Add(b.timeout())
	m.sched.due(b.deadline, now)
	b.watch()

	call := hostplan.Call{Size: b.Shape.Largest, Units: b.Shape.Units, Items: len(b.Items)}
	call.Padding = call.Units - int64(len(b.Items))
	if m.Sized {
		for _, it := range b.Items {
			call.Padding -= it.Size - 1
		}
	}
	l.running++
	q.running++
	q.searched = b.from != nil
	l.quota.taken += b.Shape.Units
	d.running, d.freeAt, q.noRoom.reported = append(d.running, b), now.Add(b.Expected), false
	if b.plan.Units > 0 {
		l.planned(b)
	}
	if j := q.job; j != nil {
		b.Waited, j.waitingAt, call.Stock = max(0, now.Sub(j.waitingAt)), d.freeAt, j.Stock
	}
	l.runner.Begin(&b.Claim, call, now)
	m.sched.changed = m.sched.changed || q.Len() > 0 || m.sched.callers.Ready()+m.sched.jobs.Ready() > 1
}

// timeout doubles for items that have hung before, since they may only be slow.
func (b *Batch) timeout() time.Duration {
	l, m := b.Lane, b.Lane.Model
	if m.Timeout > 0 {
		return m.Timeout
	}
	least := shortTimeout
	compiles := len(m.Lengths) > 0 && !slices.Contains(l.lengths, b.Shape.Items)
	movable := l.device.Remote || slices.ContainsFunc(m.lanes, func(other *Lane) bool { return other != l && other.state < out })
	if b.Expected == 0 || compiles || !movable {
		least = longTimeout
	} else if b.from != nil {
		least = backoff(shortTimeout, longTimeout, b.from.hangs)
	}
	return max(least, timeoutFactor*b.Expected, 2*m.slowest)
}

func (b *Batch) watch() {
	l, s := b.Lane, b.Shape
	l.watchful = l.runner.Tight(s.Largest, s.Units) || l.runner.Novel(s.Largest, s.Units)
	grows := b.plan.Reason == sizing.Growing && l.memory.Total > 0 && b.Expected >= Fresh
	lasts := readingLasts
	if b.number-l.measured < slightBatches && l.runner.Slight(s.Largest, s.Units) {
		lasts = slightLasts
	}
	switch {
	case l.watchful:
		b.Watch = Closely
	case grows || b.started.Sub(l.measuredAt) >= lasts:
		b.Watch = Loosely
	default:
		return
	}
	l.measuredAt, l.measured = b.started, b.number
}

// Finish reports the end of the task Run. It returns whether the batch's outputs
// are results, and whether the batch is still to be reported.
func (b *Batch) Finish(r Result, now time.Time) (results, report bool) {
	l, d, m := b.Lane, b.Lane.device, b.Lane.Model
	d.running = slices.DeleteFunc(d.running, func(other *Batch) bool { return other == b })
	l.running--
	if r.Read {
		l.Read(r.Reading, now)
	}
	if r.Err == nil && (b.givenUp || b.from != nil && b.from.hangs > 0) {
		m.slowest = max(m.slowest, r.Took)
	}
	if b.givenUp {
		l.hung--
		d.hung--
		if l.state == up {
			m.sched.emit(Effect{Kind: DeviceChanged, Lane: l})
		}
		if r.Kind == DeviceLost {
			l.lose(r.Err, true, now)
		}
		m.sched.review(now)
		return false, false
	}
	b.settle(r, now)
	m.sched.changed = m.sched.changed || l.state != up || m.retired
	return r.Err == nil && !b.Rerun && !b.Queue.left, true
}

// timeOut treats the batch as failed. Its thread is lost until the call returns.
func (b *Batch) timeOut(now time.Time) {
	l, m, took := b.Lane, b.Lane.Model, now.Sub(b.started)
	err := fmt.Errorf("%w after %v (Config.Timeout)", ErrHung, took)
	b.givenUp = true
	l.hung++
	l.device.hung++
	m.sched.emit(Effect{Kind: GiveUp, Queue: b.Queue, Lane: l, Batch: b, Err: err})
	if l.stuck() {
		m.lost = explain(err, "%s", l.device.Name)
		m.sched.emit(Effect{Kind: DeviceChanged, Lane: l, Err: err})
	}
	if m.working == 0 { // the wait for a device has been for this batch
		m.downSince = now
	}
	b.settle(Result{Err: err, Kind: Hung, Took: took}, now)
	m.sched.review(now)
}

// Started is when the batch began.
func (b *Batch) Started() time.Time { return b.started }

func (b *Batch) settle(r Result, now time.Time) {
	q := b.Queue
	q.running--
	b.Lane.device.freeAt = now
	b.charge(r.Took, now)
	q.ended(b)
	switch {
	case r.Err == nil:
		b.succeeded(r, now)
	case r.Kind == Canceled:
		q.undo(b)
	case r.Kind == Busy:
		q.takeRefused(b, r, now)
		b.refused(r, now)
	default:
		b.failed(r, now)
	}
	q.ready(now)
}

// charge books the device's time.
func (b *Batch) charge(took time.Duration, now time.Time) {
	l, q := b.Lane, b.Queue
	if q.job == nil {
		l.Tally.CallerTime += took
		l.pace.callers = max(took, l.pace.callers-l.pace.callers/burstMemory)
		l.device.balance.ServedCallers(took, q.Model.sched.jobs.Ready() > 0)
	} else {
		l.Tally.JobTime += took
		l.device.balance.ServedJob(took)
		q.job.waitingAt = now
	}
	q.turns().Charge(q.turn, int64(max(took, time.Microsecond)))
}

func (b *Batch) outcome(r Result) sizing.Outcome {
	return sizing.Outcome{Shape: b.Shape, Plan: b.plan, Took: r.Took, Device: r.Device}
}

func (b *Batch) succeeded(r Result, now time.Time) {
	l, q, m := b.Lane, b.Queue, b.Lane.Model
	l.Sizer.Succeeded(b.outcome(r))
	l.pace.add(b.Shape.Units, r.Took)
	l.Tally.Batches++
	l.fitted, l.lastGood, l.lastEnded = max(l.fitted, b.Shape.Largest), max(l.lastGood, b.number), now
	if len(m.Lengths) > 0 && !slices.Contains(l.lengths, b.Shape.Items) {
		l.lengths = append(l.lengths, b.Shape.Items)
	}
	if l.fitted >= l.tooBig {
		l.tooBig = 0
	}
	q.passed(b, now)
	l.failing, l.strikes, l.losses, l.outs, l.quota.refusals = 0, 0, 0, 0, 0
	if b.Rerun {
		return
	}
	l.Tally.Items += len(b.Items)
	if q.callers != nil {
		q.callers.worked(b.Items, r.Bad)
		return
	}
	q.keepCanary(b.Items, r.Bad)
	q.survived(b, r.Took)
	q.finished(len(b.Items), now)
}

func (b *Batch) failed(r Result, now time.Time) {
	l, q := b.Lane, b.Queue
	switch r.Kind {
	case Hung:
		l.Tally.Failures[b.HungKind()]++
	case Overran:
		l.Tally.Failures[HostOOM]++
	default:
		l.Tally.Failures[r.Kind]++
	}
	if r.Kind.shrinks() {
		l.Sizer.Failed(b.outcome(r))
	}
	if q.job != nil && (r.Kind == Hung || r.Kind == DeviceLost) {
		last := q.job.sealed && q.Len()+q.running == 0 && b.Items[0].Index > 0 // as in [Queue.isLast]
		q.job.harmful = spanOf(b.Items, l.lastGood > 0 || last && len(b.Items) == 1)
	}
	// Callers fail while the last device is out, so their items that have lost it
	// before do not count against it. A job only waits.
	counts := q.job != nil || b.from == nil || b.from.kind != DeviceLost || b.canary
	q.failed(b, r, now)
	if r.Kind == DeviceLost {
		l.lose(r.Err, counts, now)
	}
}

// HungKind is the kind under which a batch that hangs is reported. A server's
// other requests may be fine.
func (b *Batch) HungKind() Kind {
	if b.Lane.device.Remote {
		return Other
	}
	return DeviceLost
}
