package hostplan

import (
	"slices"
	"time"
)

// Call describes a batch, or a call of Sink.
type Call struct {
	Size, Units int64 // of its largest item, and of all
	Padding     int64 // the part of Units that is no item's
	Items       int
	// Stock, if not nil, holds its items. A batch adds its results, and a
	// Sink's call takes Items of them away.
	Stock *Stock
}

// Claim is the RAM that a call under way is expected to take. The zero value is not open.
type Claim struct {
	runner      *Runner
	call        Call
	size, units float64
	bytes       float64
	leaving     float64 // held bytes that the call frees
	light       bool
	limited     bool // the runner wanted more
	novel       bool
	record      bool // it is larger than all of its runner's, so an arena may grow
	first       bool
	measured    int  // calls of its function, when it began
	blamed      bool // for a rise that a step of reading saw too

	from                  float64 // the ledger's unheld, when the call began
	lowestUnexplained     float64 // its lowest unexplained since then
	high                  float64 // the most that use has risen, by whomever
	sampled               float64 // the part of high that readings showed, with no high-water mark
	headroom, deepestFall float64 // the most during the call, and its deepest fall, but for inputs
	low                   float64 // bytes per unit that are put down to the calls of this function
	own                   float64 // the part of low that no other claim can explain
}

// Begin opens a claim for a call that [Runner.Limit] has allowed.
func (r *Runner) Begin(claim *Claim, call Call, now time.Time) {
	c, l := r.cost, r.cost.ledger
	r.settle()
	units := float64(call.Units)
	*claim = Claim{
		runner: r, call: call, size: float64(call.Size), units: units,
		bytes: min(r.need(call.Size, units), max(l.spare(), l.allowance())),
		novel: r.Novel(call.Size, call.Units), first: len(c.classes) == 0 && !r.sink,
		record: r.beyond(call.Size, units), measured: c.measured, headroom: l.last.Headroom, from: l.unheld(), lowestUnexplained: l.unexplained,
	}
	claim.light = claim.bytes <= l.allowance()
	claim.limited = r.need(call.Size, max(1.25*units, units+claim.size)) > r.offered
	r.Withdraw()
	if claim.limited && !claim.light {
		r.contend(0)
	}
	if len(c.classes) == 0 {
		c.firstRoom = l.room
	}
	if claim.first {
		l.firstSince = now
	}
	if r.sink && call.Stock != nil {
		claim.leaving = call.Stock.take(call.Items, call.Units)
	}
	l.claims = append(l.claims, claim)
	claim.book(1)
}

// book adds the claim to the sums, or with -1 takes it out.
func (c *Claim) book(sign float64) {
	cost, l := c.runner.cost, c.runner.cost.ledger
	cost.claimed, cost.units = max(0, cost.claimed+sign*c.bytes), cost.units+sign*c.units
	l.claimed, l.leaving = max(0, l.claimed+sign*c.bytes), max(0, l.leaving+sign*c.leaving)
	if c.light {
		l.light = max(0, l.light+sign*c.bytes)
	}
}

// Bytes is what the claim is for, or 0 if that is too little to matter.
func (c *Claim) Bytes() float64 {
	if c.light {
		return 0
	}
	return c.bytes
}

// Overran says that the host is critical, and that much of the way there was
// gone during this call.
func (c *Claim) Overran() bool {
	if c.runner == nil {
		return false
	}
	l := c.runner.cost.ledger
	return l.last.Known && l.last.Level == Critical && l.unheld()-c.from > l.last.Margin/2
}

// noteInputs keeps the bytes of new inputs out of the deepest fall of each open claim.
func (l *Ledger) noteInputs(bytes float64) {
	l.entered += bytes
	for _, c := range l.claims {
		c.headroom, c.deepestFall = c.headroom-bytes, c.deepestFall-bytes
	}
}

// sample takes the latest reading, and a peak that was so much higher, for each open claim.
func (l *Ledger) sample(peak float64) {
	for _, c := range l.claims {
		c.sample(peak)
	}
}

// sample bounds the claim's cost. Several calls of one function are taken to cost
// alike for each unit, so that none is charged for its peers.
func (c *Claim) sample(peak float64) {
	cost, l := c.runner.cost, c.runner.cost.ledger
	if !l.last.Known {
		return
	}
	rise := l.unheld() + peak - c.from
	c.headroom = max(c.headroom, l.last.Headroom)
	c.deepestFall = max(c.deepestFall, c.headroom-l.last.Headroom+peak)
	c.lowestUnexplained, c.sampled = min(c.lowestUnexplained, l.unexplained), max(c.sampled, rise-peak)
	if cost.brief { // a peak that set no new mark may have come up to the old one
		c.high = max(c.high, l.last.PeakResident-l.last.Resident)
	}
	// A peer that ends may hide the rise, but not that all claims together are in use.
	ours := l.shown() + peak + l.unexplained - c.lowestUnexplained - (l.claimed - cost.claimed)
	c.high = max(c.high, min(ours/cost.units*c.units, c.bytes))
	c.own = max(c.own, min(ours/cost.units, rise/c.units))
	if c.novel { // its use may hide in the claims of others, who have not taken theirs
		c.high, c.low = max(c.high, rise), max(c.low, (rise-l.staging.preparing)/cost.units)
		return
	}
	c.low = max(c.low, c.own)
	c.high = max(c.high, rise-l.reading, c.low*c.units)
}

// End closes a claim whose call has returned, and learns from it if after, a
// reading from after the call, is known. results says that the call made results,
// which its stock holds from now on.
func (c *Claim) End(after Reading, results bool) {
	r := c.runner
	if r == nil {
		return
	}
	l, stock := r.cost.ledger, c.call.Stock
	stayed := min(r.stays*c.units, c.bytes)
	if after.Known {
		peak := l.adopt(after)
		defer l.sample(peak) // for the others, once it is settled what stays
		c.sample(peak)
		c.Abandon()
		stayed = c.stayed(r.stays*c.units, r.cost)
		if !c.novel && !c.record && !r.sink {
			// Results that were booked in error do not come back when they leave. That must
			// not pass for the next call's results, or the error would last for ever.
			c.low, stayed = min(c.low, max(0, c.deepestFall)/c.units), min(stayed, max(0, c.deepestFall))
		}
		r.learn(c, max(0, stayed-c.leaving), !results && !r.sink)
	} else {
		c.Abandon()
		l.room -= stayed
	}
	if results && stock != nil && !stock.closed {
		l.room += stayed
		stock.addResults(c.call.Units-c.call.Padding, stayed)
	} else {
		l.leftover += stayed
	}
}

// stayed returns the bytes that a call has left behind, and takes them out of the
// room. They are at least what the other claims cannot explain, and at most the
// rise in use; between those, as many as expected.
func (c *Claim) stayed(expected float64, cost *Cost) float64 {
	l := cost.ledger
	excess := l.unexplained - c.lowestUnexplained
	if !c.record && slices.ContainsFunc(l.claims, func(other *Claim) bool { return other.record && other.runner.cost == cost }) {
		excess = 0 // it is more likely that one's
	}
	least, most := max(0, l.shown()-l.claimed), max(0, min(l.shown(), l.unheld()-c.from-excess))
	shown := max(least, min(expected-excess, most))
	l.room -= shown
	l.unexplained -= excess
	return min(shown+excess, c.high+c.leaving)
}

// Abandon closes a claim and learns nothing from it. What its call holds shows
// in later readings as a neighbor's.
func (c *Claim) Abandon() {
	if c.runner == nil {
		return
	}
	l := c.runner.cost.ledger
	c.book(-1)
	l.release(c.leaving)
	l.claims = remove(l.claims, c)
	if c.first {
		l.firstSince = time.Time{}
	}
	c.runner = nil
}

func (l *Ledger) release(bytes float64) {
	l.held, l.freed = max(0, l.held-bytes), true
}
