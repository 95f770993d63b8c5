package batcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/batchguard/batchguard/internal/sched"
)

// call is one request of a caller.
type call[In, Out any] struct {
	done chan struct{}
	callState[In, Out]

	in    []In
	extra *extra // nil for a call of one unit, with no tenant, deadline or group
	out   []Out
	many  bool // errors name the item

	stagedInput heldInput // of the call of the model for a staged input
	errs        []error   // of each item, for DoEach

	order   *sched.Order // of a call of a staged batcher
	started time.Time    // its first batch; kept only for the Answer hook
	traced  *tracedCall  // nil without the TraceBatch hook
}

// callState is all that a plain Do changes. With thousands of callers a call costs
// mostly cache misses, so it is kept together, and the rest is left alone.
type callState[In, Out any] struct {
	// Room for Do's item, so that it allocates nothing.
	oneIn  [1]In
	oneOut [1]Out

	err     error
	pending int   // its items without a result
	number  int32 // in the scheduler
	over    bool  // it has its answer, or has left
	left    bool  // by its own context
}

// callers is the [owner] of a batcher's waiting callers.
type callers[In, Out any] struct {
	batcher *Batcher[In, Out]
	model   *model
	spare   sync.Pool // of *call[In, Out]
	extras  sync.Pool // of *extra
	inbox   inbox[*call[In, Out]]

	// Guarded by the pool's lock.
	queue  *sched.Queue
	calls  []*call[In, Out] // by number
	posted bool
}

// extra is a [sched.Call] with room for one item.
type extra struct {
	sched.Call
	oneSize  [1]int64
	oneGroup [1]uint64
}

// newCall returns a call of one item.
func (q *callers[In, Out]) newCall() *call[In, Out] {
	if c, ok := q.spare.Get().(*call[In, Out]); ok {
		return c
	}
	c := &call[In, Out]{done: make(chan struct{}, 1)}
	c.in, c.out = c.oneIn[:], c.oneOut[:]
	return c
}

// recycle keeps a call of Do, to which nothing refers any more, for the next.
func (q *callers[In, Out]) recycle(c *call[In, Out]) {
	if c.extra != nil {
		q.extras.Put(c.extra)
	}
	if c.extra != nil || q.batcher.staged != nil || q.model.hooks.Answer != nil {
		*c = call[In, Out]{done: c.done, in: c.in, out: c.out}
	} else {
		c.callState = callState[In, Out]{}
	}
	q.spare.Put(c)
}

// serve waits for the answer to c, and says whether nothing refers to c any more.
// makeRoom makes the room for its outputs, once it is not plainly too large.
func (q *callers[In, Out]) serve(ctx context.Context, c *call[In, Out], makeRoom func()) (reusable bool, err error) {
	if q.model.hooks.Answer != nil {
		return q.serveObserved(ctx, c, makeRoom)
	}
	return q.ask(ctx, c, makeRoom)
}

func (q *callers[In, Out]) serveObserved(ctx context.Context, c *call[In, Out], makeRoom func()) (reusable bool, err error) {
	asked := time.Now()
	traced, hook := q.model.hooks.beginCall(ctx)
	c.traced = traced
	defer func() {
		now := time.Now()
		waited := max(0, cmp.Or(c.started, now).Sub(asked))
		hook(AnswerEvent{Items: len(c.in), Waited: waited, Took: now.Sub(asked), Err: err, Left: c.left})
	}()
	return q.ask(ctx, c, makeRoom)
}

func (q *callers[In, Out]) ask(ctx context.Context, c *call[In, Out], makeRoom func()) (reusable bool, err error) {
	if queued, err := q.begin(ctx, c, makeRoom); !queued {
		return true, err
	}
	return c.outcome(q.await(ctx, c))
}

// begin hands c over, and says whether its answer has to be waited for.
func (q *callers[In, Out]) begin(ctx context.Context, c *call[In, Out], makeRoom func()) (queued bool, err error) {
	c.left = ctx.Err() != nil
	if c.left {
		return false, context.Cause(ctx)
	}
	if len(c.in) > q.model.settings.MaxQueue {
		return false, cmp.Or(q.refusal(), sched.Overloaded(len(c.in), q.model.settings.MaxQueue))
	}
	if makeRoom != nil {
		makeRoom()
	}
	c.pending = len(c.in)
	if q.needsExtra(ctx) {
		if err := q.describe(ctx, c); err != nil {
			return false, err
		}
	}
	if c.pending == 0 {
		return false, q.refusal()
	}
	if staged := q.batcher.staged; staged != nil {
		staged.enter(ctx, c)
	} else if !c.plain() || !q.inbox.enter(c, len(c.in)) {
		q.enter(c)
	}
	return true, nil
}

// outcome is that of a call that has been waited for.
func (c *call[In, Out]) outcome(answered bool) (reusable bool, err error) {
	if c.err != nil && errors.Is(c.err, sched.ErrLate) {
		return answered, errLate
	}
	return answered && c.err == nil, c.err
}

// await waits for the answer to c, and reports whether it came before ctx ended.
func (q *callers[In, Out]) await(ctx context.Context, c *call[In, Out]) bool {
	select {
	case <-c.done:
		return true
	case <-ctx.Done():
		q.leave(c, context.Cause(ctx))
		return false
	}
}

var errLate = fmt.Errorf("%w: %w: %w", ErrOverloaded, sched.ErrLate, context.DeadlineExceeded)

func (q *callers[In, Out]) refusal() (err error) {
	q.model.pool.update(func() {
		if staged := q.batcher.staged; staged != nil {
			err = staged.refusal()
		} else {
			err = q.queue.Refusal(time.Now())
		}
	})
	return err
}

func (q *callers[In, Out]) needsExtra(ctx context.Context) bool {
	_, hasDeadline := ctx.Deadline()
	return hasDeadline || q.batcher.size != nil || q.batcher.group != nil || tenantOf(ctx) != ""
}

// describe measures the call's items, and notes what the scheduler needs to know
// beyond their number.
func (q *callers[In, Out]) describe(ctx context.Context, c *call[In, Out]) error {
	b, n := q.batcher, len(c.in)
	e, ok := q.extras.Get().(*extra)
	if !ok {
		e = new(extra)
	}
	deadline, _ := ctx.Deadline()
	e.Call, c.extra = sched.Call{Tenant: tenantOf(ctx), Deadline: deadline, Items: n}, e
	if b.size == nil && b.group == nil {
		return nil
	}
	e.Sizes, e.Groups = e.oneSize[:], e.oneGroup[:]
	if n > 1 {
		e.Sizes, e.Groups = make([]int64, n), make([]uint64, n)
	}
	for at, item := range c.in {
		var err error
		e.Sizes[at], e.Groups[at], err = b.measure(item)
		switch {
		case err == nil:
		case c.errs == nil:
			return c.blame(at, err)
		default:
			e.Sizes[at], c.errs[at] = 0, err
			c.pending--
		}
	}
	return nil
}

func (c *call[In, Out]) blame(at int, err error) error {
	if c.many {
		return &ItemError{at, err}
	}
	return err
}

// plain says that the call may wait in the inbox. One that may be refused for its
// deadline or its tenant is judged at once.
func (c *call[In, Out]) plain() bool {
	return c.extra == nil || c.extra.Tenant == "" && c.extra.Deadline.IsZero()
}

// enter hands a call to the scheduler, and opens the inbox for those that follow.
func (q *callers[In, Out]) enter(c *call[In, Out]) {
	p := q.model.pool
	p.update(func() {
		if c.plain() && q.inbox.enter(c, len(c.in)) { // it was opened meanwhile
			return
		}
		now := time.Now()
		q.drain(true, now)
		if !q.submit(c, len(c.in), now) || !c.plain() {
			return
		}
		q.inbox.open(q.model.settings.MaxQueue - q.queue.Len())
		if !q.posted {
			q.posted = true
			p.post(q)
		}
	})
}

func (q *callers[In, Out]) collect(last bool, now time.Time) bool {
	q.drain(last, now)
	q.posted = !last
	return q.posted
}

// drain submits the calls in the inbox. Other cores wrote them last, so a tight loop
// reads a few first, and their cache misses overlap.
func (q *callers[In, Out]) drain(shut bool, now time.Time) {
	q.inbox.drain(shut, func(calls []*call[In, Out]) {
		var items [32]int
		for few := range slices.Chunk(calls, len(items)) {
			for i, c := range few {
				items[i] = len(c.in)
			}
			for i, c := range few {
				q.submit(c, items[i], now)
			}
		}
	})
}

// submit hands a call to the scheduler. items is len(c.in), which drain has read ahead.
func (q *callers[In, Out]) submit(c *call[In, Out], items int, now time.Time) (accepted bool) {
	request := &sched.Call{Items: items}
	if c.extra != nil {
		request = &c.extra.Call
	}
	number, err := q.queue.Submit(request, now)
	q.model.pool.applyEffects() // a call that this one displaced may have had its number
	if err != nil {
		c.over, c.err = true, err
		c.done <- struct{}{}
		return false
	}
	if more := int(number) + 1 - len(q.calls); more > 0 {
		q.calls = slices.Grow(q.calls, more)[:number+1]
	}
	c.number, q.calls[number] = number, c
	return true
}

// leave ends a call whose caller has stopped waiting, unless it has its answer.
func (q *callers[In, Out]) leave(c *call[In, Out], cause error) {
	if staged := q.batcher.staged; staged != nil {
		staged.leave(c, cause)
		return
	}
	q.model.pool.update(func() {
		q.drain(false, time.Now())
		c.left = !c.over
		if c.left {
			q.end(c, cause)
		}
	})
}

func (q *callers[In, Out]) end(c *call[In, Out], err error) {
	c.over, c.err, q.calls[c.number] = true, err, nil
	if err != nil {
		q.queue.Cancel(c.number)
	}
	if c.stagedInput != nil {
		c.stagedInput.ended(err)
	}
}

// settle takes the outcome of an item, and reports whether that ends its call.
func (q *callers[In, Out]) settle(c *call[In, Out], at int, err error) (ended bool) {
	switch {
	case err == nil:
	case c.errs == nil:
		q.end(c, c.blame(at, err))
		return true
	default:
		c.errs[at] = err
	}
	c.pending--
	if c.pending == 0 {
		q.end(c, nil)
	}
	return c.over
}

func (*callers[In, Out]) name() string { return "" }

func (q *callers[In, Out]) context() context.Context { return q.model.ctx }

func (q *callers[In, Out]) load(items []sched.Item, length int) payload {
	var now time.Time
	if q.model.hooks.Answer != nil {
		now = time.Now()
	}
	b := q.batcher.newBatch()
	for _, it := range items {
		c := q.calls[it.Call]
		b.in = append(b.in, c.in[it.Index])
		if c.stagedInput != nil {
			b.hold(c.stagedInput)
		}
		if !now.IsZero() && c.started.IsZero() {
			c.started = now
		}
	}
	return b.fill(length)
}

func (q *callers[In, Out]) storeResults(p payload, items []sched.Item, bad ItemErrors) {
	b := p.(*batch[In, Out])
	for i, it := range items {
		c := q.calls[it.Call]
		if c == nil {
			continue
		}
		var err error
		if len(bad) > 0 {
			err = bad[i]
		}
		if err == nil {
			c.out[it.Index] = b.out[i]
			if c.stagedInput != nil {
				c.stagedInput.ran(it, it.Index)
			}
		}
		if q.settle(c, it.Index, err) {
			b.answered = append(b.answered, c.done)
		}
	}
}

func (q *callers[In, Out]) apply(e *sched.Effect) {
	c := q.calls[e.Item.Call]
	if c == nil {
		return
	}
	if e.Kind == sched.FailCall {
		q.end(c, e.Err)
	} else if !q.settle(c, e.Item.Index, e.Err) {
		return
	}
	c.done <- struct{}{}
}

func (*callers[In, Out]) moved() {}
