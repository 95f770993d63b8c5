package sched

import (
	"fmt"
	"slices"
	"time"

	"github.com/batchguard/batchguard/internal/turns"
)

// Call is a caller's request.
type Call struct {
	Tenant   string
	Deadline time.Time // zero: none
	Items    int
	Sizes    []int64  // nil: all are 1; an item of size 0 is left out
	Groups   []uint64 // nil: all are 0
	// PartOf, for the items of a staged input, is the number of inputs in its
	// request, which has been admitted already.
	PartOf int
}

// callers holds the items of calls until their turn. Tenants share the device
// equally, by units. Within a tenant so do calls of unlike length, so that a short
// one does not wait for all of a long one. Calls of like length go in order.
type callers struct {
	calls   []call // by number
	vacant  numbers
	open    int // calls that have not ended
	waiting int // their items in flows
	units   int64

	tenants map[string]*tenant
	unnamed *tenant
	turns   turns.Queue[*tenant]
	// sharedUntil is a while after two tenants were last waiting at once.
	sharedUntil time.Time

	// canary is an item that has worked, of a call that still waits for others. Its
	// Size is 0 if there is none.
	canary Item

	stale   int  // items in flows whose calls have ended
	stalled bool // items elsewhere may be of such calls
	budget  time.Duration
}

// numbers are used again in the order in which they were given up. Calls that follow
// one another then lie side by side in memory, which matters with thousands.
type numbers struct {
	all  []int32 // from head on
	head int
}

func (n *numbers) put(number int32) { n.all = append(n.all, number) }

func (n *numbers) take() (number int32, ok bool) {
	if n.head == len(n.all) {
		return 0, false
	}
	number = n.all[n.head]
	n.head++
	if 2*n.head > len(n.all) {
		n.all, n.head = slices.Delete(n.all, 0, n.head), 0
	}
	return number, true
}

type call struct {
	flow      *flow
	items     int   // all
	queued    int   // in the flow,
	units     int64 // and their sizes
	uncharged int64 // units that have left the flow, and are not yet counted against it
	live      int   // anywhere in the scheduler
	ended     bool
	missed    bool // one of its items has failed alone
	staged    bool // its items are let go as they run
	deadline  time.Time
	span      time.Duration // from its arrival to its deadline
}

type tenant struct {
	name    string
	turn    *turns.Member[*tenant]
	flows   [flowsPerTenant]flow
	active  []*flow // that have items
	calls   int     // with live items
	waiting int
	units   int64
}

// A tenant has a flow for calls of 1 to 3 items, of 4 to 15, and so on.
const flowsPerTenant = 10

type flow struct {
	tenant *tenant
	items  []Item // from head on; a Size of 0 marks one that has been taken
	head   int
	cursor int // the search for one group has come so far
	units  int64
	served int64
}

func newCallers(m *Model) *Queue {
	c := &callers{tenants: map[string]*tenant{}}
	c.unnamed = c.tenant("")
	q := &Queue{Model: m, callers: c}
	q.turn = m.sched.callers.Join(q, 0, time.Time{})
	return q
}

func (c *callers) tenant(name string) *tenant {
	if name == "" && c.unnamed != nil {
		return c.unnamed
	}
	t := c.tenants[name]
	if t == nil {
		t = &tenant{name: name}
		t.turn, c.tenants[name] = c.turns.Join(t, 0, time.Time{}), t
	}
	return t
}

// OpenCalls is the number of calls that wait for an answer.
func (q *Queue) OpenCalls() int { return q.callers.open }

// Refusal is why the model takes no calls, if it does not.
func (q *Queue) Refusal(now time.Time) error {
	if q.Model.sealed {
		return ErrClosed
	}
	return q.Model.refusal(true, now)
}

// Overloaded is the refusal of a call of so many items.
func Overloaded(items, maxQueue int) error {
	if items > maxQueue {
		return fmt.Errorf("%w: the request alone has %d, and Config.MaxQueue is %d", ErrOverloaded, items, maxQueue)
	}
	return ErrOverloaded
}

// Submit queues a call of at least one item and returns its number, which its items
// carry, or refuses all of it. The number is used again after the call has ended.
func (q *Queue) Submit(r *Call, now time.Time) (int32, error) {
	c := q.callers
	if err := q.Refusal(now); err != nil && (r.PartOf == 0 || q.Model.retired || q.Model.working == 0) {
		return 0, err
	}
	t := c.tenant(r.Tenant)
	f := &t.flows[flowOf(max(r.Items, r.PartOf))]
	f.tenant = t
	if err := q.admit(r, f, now); err != nil {
		c.forget(t)
		return 0, err
	}
	number, reused := c.vacant.take()
	if !reused {
		number, c.calls = int32(len(c.calls)), append(c.calls, call{})
	}
	if f.units == 0 {
		t.activate(f)
		c.turns.SetReady(t.turn, true)
	}
	own := call{flow: f, deadline: r.Deadline, staged: r.PartOf > 0}
	if !r.Deadline.IsZero() {
		own.span = r.Deadline.Sub(now)
	}
	for i := range r.Items {
		it := Item{Index: i, Size: 1, Call: number}
		if r.Sizes != nil {
			it.Size = r.Sizes[i]
		}
		if r.Groups != nil {
			it.Group = r.Groups[i]
		}
		if it.Size > 0 {
			f.push(it)
			own.items, own.units = own.items+1, own.units+it.Size
		}
	}
	own.queued, own.live = own.items, own.items
	c.calls[number] = own
	c.open, t.calls = c.open+1, t.calls+1
	c.count(f, own.items, own.units)
	q.items, q.units = q.items+int64(own.items), q.units+own.units
	if c.turns.Ready() > 1 || r.PartOf > 1 {
		c.sharedUntil = now.Add(time.Minute)
	}
	q.ready(now)
	return number, nil
}

// admit says why a call cannot be queued. Where the queue is full, a tenant with
// less than its share of it displaces the latest calls of the one with the most.
func (q *Queue) admit(r *Call, f *flow, now time.Time) error {
	c, most := q.callers, q.Model.MaxQueue
	if !r.Deadline.IsZero() && q.late(r, f, now) {
		return ErrLate
	}
	if r.PartOf > 0 {
		return nil
	}
	if q.Len()+r.Items > most {
		q.purge()
	}
	for q.Len()+r.Items > most {
		var busiest *tenant
		for _, t := range c.tenants {
			if busiest == nil || t.waiting > busiest.waiting || t.waiting == busiest.waiting && t.name < busiest.name {
				busiest = t
			}
		}
		number, found := c.latestUnstarted(busiest)
		if !found || busiest.waiting-c.calls[number].items < f.tenant.waiting+r.Items {
			// Items that have left their flows cannot be displaced, and must not keep others out.
			if c.waiting+r.Items <= most && c.withinShare(f.tenant, r.Items, most) {
				return nil
			}
			return Overloaded(r.Items, most)
		}
		q.failCall(number, ErrOverloaded)
	}
	return nil
}

// withinShare says that a tenant is one of several with calls, and that more items
// would leave it within its equal part of the queue.
func (c *callers) withinShare(t *tenant, more, most int) bool {
	others := len(c.tenants) - 1
	if t != c.unnamed && c.unnamed.calls == 0 {
		others--
	}
	return others > 0 && t.waiting+more <= most/(others+1)
}

func (c *callers) latestUnstarted(t *tenant) (number int32, found bool) {
	for _, f := range t.active {
		for _, it := range slices.Backward(f.items[f.head:]) {
			if own := &c.calls[it.Call]; it.Size > 0 && !own.ended {
				if own.queued == own.items {
					return it.Call, true
				}
				break
			}
		}
	}
	return 0, false
}

// activate lets a flow compete, with no credit for having been idle.
func (t *tenant) activate(f *flow) {
	if len(t.active) > 0 {
		f.served = max(f.served, t.leastServed().served)
	}
	t.active = append(t.active, f)
}

func (t *tenant) leastServed() *flow {
	best := t.active[0]
	for _, f := range t.active[1:] {
		if f.served < best.served {
			best = f
		}
	}
	return best
}

func (f *flow) push(it Item) {
	if len(f.items) == cap(f.items) && f.head > len(f.items)/2 {
		f.items, f.head = f.items[:copy(f.items, f.items[f.head:])], 0
	}
	f.items = append(f.items, it)
}

// count adds items to a flow's sums, or takes them out.
func (c *callers) count(f *flow, items int, units int64) {
	t := f.tenant
	c.waiting, t.waiting = c.waiting+items, t.waiting+items
	c.units, t.units, f.units = c.units+units, t.units+units, f.units+units
	if f.units > 0 {
		return
	}
	c.sweep(f)
	f.served, t.active = 0, slices.DeleteFunc(t.active, func(other *flow) bool { return other == f })
	if len(t.active) == 0 {
		c.turns.SetReady(t.turn, false)
	}
}

// sweep removes from a flow the items that were taken, and those of calls that have ended.
func (c *callers) sweep(f *flow) {
	kept := f.items[:0]
	for _, it := range f.items[f.head:] {
		switch {
		case it.Size == 0:
		case c.calls[it.Call].ended:
			c.stale--
			c.done(it)
		default:
			kept = append(kept, it)
		}
	}
	f.items, f.head, f.cursor = kept, 0, 0
}

// take removes the item at a place in a flow, and charges its tenant for it. A call
// with a deadline is charged only after a stretch of units, and so keeps its turn:
// requests that took turns item by item could all be late.
func (c *callers) take(f *flow, at int, stretch int64) Item {
	it := f.items[at]
	f.items[at].Size = 0
	for f.head < len(f.items) && f.items[f.head].Size == 0 {
		f.head++
	}
	own := &c.calls[it.Call]
	own.queued, own.units = own.queued-1, own.units-it.Size
	own.uncharged += it.Size
	if own.span == 0 || own.queued == 0 || own.uncharged >= stretch {
		f.served += own.uncharged
		c.turns.Charge(f.tenant.turn, own.uncharged)
		own.uncharged = 0
	}
	c.count(f, -1, -it.Size)
	return it
}

// takeAt takes an item from a place, from 0 to 1, in the nth of the flows that have any.
func (c *callers) takeAt(place float64, nth int) Item {
	var flows []*flow
	for _, t := range c.turns.Members() {
		flows = append(flows, t.active...)
	}
	f := flows[nth%len(flows)]
	c.sweep(f)
	return c.take(f, int(place*float64(len(f.items)-1)), 0)
}

// done notes that an item has left the scheduler, and reports whether its call
// was still waiting for it.
func (c *callers) done(it Item) (awaited bool) {
	own := &c.calls[it.Call]
	awaited = !own.ended
	own.live--
	if own.live > 0 {
		return awaited
	}
	if awaited {
		c.open--
	}
	if c.canary.Call == it.Call {
		c.canary = Item{}
	}
	t := own.flow.tenant
	own.ended, t.calls = true, t.calls-1
	c.vacant.put(it.Call)
	c.forget(t)
	return awaited
}

// worked notes a batch's items that have their results.
func (c *callers) worked(items []Item, bad map[int]error) {
	for i, it := range items {
		if own := &c.calls[it.Call]; own.live > 1 && !own.staged && bad[i] == nil {
			c.canary = it
		}
		c.done(it)
	}
}

// forget drops a tenant that has no calls.
func (c *callers) forget(t *tenant) {
	if t.calls == 0 && t != c.unnamed && c.tenants[t.name] == t {
		c.turns.Leave(t.turn)
		delete(c.tenants, t.name)
	}
}

// Cancel ends a call that needs no more results. Its items that have not begun never run.
func (q *Queue) Cancel(number int32) {
	c := q.callers
	own := &c.calls[number]
	if own.ended {
		return
	}
	own.ended, c.open, c.stale = true, c.open-1, c.stale+own.queued
	c.stalled = c.stalled || own.live > own.queued
	if own.queued > 0 {
		c.count(own.flow, -own.queued, -own.units)
	}
	if c.stale > c.waiting+1024 { // the devices may not come by for a long time
		for _, t := range c.turns.Members() {
			for _, f := range t.active {
				c.sweep(f)
			}
		}
	}
}

// returned notes that a batch's items wait again, whose calls may have ended meanwhile.
func (q *Queue) returned() {
	if q.callers != nil {
		q.callers.stalled = true
	} else if index := q.job.horizon; index < q.job.next {
		q.drop(func(it Item) bool { return it.Index > index })
	}
}

// purge drops the items of calls that have ended, outside the flows.
func (q *Queue) purge() {
	c := q.callers
	if c.stalled {
		c.stalled = false
		q.drop(func(it Item) bool { return c.calls[it.Call].ended && !c.done(it) })
	}
}

// Waiting is the number of callers' items that wait for a device.
func (q *Queue) Waiting() int {
	q.purge()
	return q.Len()
}

func (q *Queue) failCall(number int32, err error) {
	q.Cancel(number)
	q.Model.sched.emit(Effect{Kind: FailCall, Queue: q, Item: Item{Call: number}, Err: err})
}

func (q *Queue) failCalls(err error, which func(*call) bool) {
	for number := range q.callers.calls {
		if own := &q.callers.calls[number]; !own.ended && which(own) {
			q.failCall(int32(number), err)
		}
	}
	q.purge()
}
