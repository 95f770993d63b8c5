package sizing

import (
	"math"
	"math/bits"
)

const (
	// smallBatchBonus is the share of speed that is given up for a batch half as large.
	smallBatchBonus = 0.0035
	// budgetPenalty is the share of speed that a job gives up rather than take all of
	// its budget, since callers who come meanwhile wait for it.
	budgetPenalty = 0.04
	// A gain is expected to last for as long as nothing has changed, and at least
	// for this many batches and seconds. A job of known length may count on more.
	horizonBatches, minHorizon, jobHorizon = 50, 2.0, 60.0
	// waste is the share of its time that any try is expected to lose, as
	// runtimes prepare for each new shape.
	waste = 0.04
	// minGain is too small to look for, however long the work lasts.
	minGain = 0.0002
	// farGain is the gain expected beyond the sizes that have run, whatever those
	// did: a dip may come before a rise. Growth ends at farthest times the best size,
	// unless the largest sizes are catching up.
	farGain, farthest = 0.005, 16
	// queueGain replaces farGain where callers stand in a queue, which only a rise
	// would end, and the largest size is not clearly slower than the best.
	queueGain = 0.05
	// The weight of the chance that a limit has risen: where it once stood higher,
	// where nothing would show a rise, and where the readings would.
	fallenWeight, blindWeight, sightedWeight = 1, 0.1, 0.005
	// overstep is how far past a failed size the wall is tested for having
	// risen. It clears the band in which failures are chance.
	overstep = 1.3
	// awaitedCost multiplies the cost of time that would make callers late: a job's
	// batch, or a failure. Such a probe must also promise more than slack.
	awaitedCost = 3
	// stallOdds, times the variance of the clock, is the chance that a size which lost had stalled.
	stallOdds = 20
	// timeSlice is the seconds that a thread may lose whenever another wants its core.
	timeSlice = 0.01
	// slack is how much slower a size may be and still count as about as fast.
	slack = 0.05
)

// choice is the search for the size of one batch.
type choice struct {
	*Controller
	Request
	size    float64 // of the largest item
	most    float64 // units that nothing may pass
	safe    float64 // units that have been seen to fit
	best    option  // the fastest of those
	horizon float64 // seconds for which a gain would be enjoyed
	try     option  // the other size that is worth most, if any is worth something
}

// option is a limit on a batch, and what a batch that fills it would do.
type option struct {
	limit, units      float64
	seconds, variance float64
	price             float64 // seconds a unit, with the bonus and penalty above
	worth             float64 // seconds that a try is expected to save
	reason            Reason
}

func (c *choice) option(limit float64) option {
	o := option{limit: limit, units: c.filled(limit, c.size)}
	o.seconds, o.variance = c.table.estimate(o.units)
	share, octave := math.Frexp(o.units) // a logarithm, near enough
	o.price = o.seconds / o.units * (1 + smallBatchBonus*(float64(octave)+2*share))
	if c.Shared {
		penalty := budgetPenalty * o.seconds / c.Budget.Seconds()
		if c.Awaited {
			penalty *= awaitedCost
		}
		o.price *= 1 + penalty
	}
	return o
}

// fastest finds the best of the safe sizes, and the horizon.
func (c *choice) fastest() {
	t := &c.table
	c.best = c.option(c.safe)
	top, _ := t.find(c.safe)
	for i := top - 1; i >= 0 && t.entries[i].size >= c.size; i-- {
		if e := &t.entries[i]; t.line(e.units)*e.ratio < c.best.price*e.units {
			if o := c.option(e.size); o.price < c.best.price {
				c.best = o
			}
		}
	}
	c.horizon = max(t.now-c.changed, horizonBatches*c.best.seconds, minHorizon)
	if c.Left > 0 && c.changed == 0 {
		c.horizon = max(c.horizon, jobHorizon)
	}
	if c.Left > 0 {
		c.horizon = min(c.horizon, float64(c.Left)*c.best.price)
	}
}

// widest is the largest safe size that is about as fast as the best. It suits
// callers, since those who are left out of a batch wait for the next.
func (c *choice) widest() option {
	top, _ := c.table.find(c.safe)
	o := c.option(c.safe)
	for i := top - 1; i >= 0 && o.limit > c.best.limit; i-- {
		if o.price <= c.best.price*(1+slack+math.Sqrt(o.variance)) {
			return o
		}
		o = c.option(c.table.entries[i].size)
	}
	return c.best
}

// weigh applies the one rule by which any size but the best is tried. A try saves
//
//	fits × (gain × horizon - slower × its own time) - (1 - fits) × a failure's time
//
// seconds, where fits is the chance that it does not fail, slower the share by
// which it is expected to trail the best, and gain the share by which the best
// is expected to improve once it has run. prior is a gain that the table does not know of.
func (c *choice) weigh(limit, fits, prior, horizon float64, reason Reason) {
	o := c.option(min(limit, c.most))
	if o.units == c.best.units || o.units > c.most || c.Left > 0 && o.units > float64(c.Left) && reason != Growing {
		return
	}
	lead, slower := 1-o.price/c.best.price, max(0, 1-c.best.price/o.price)+waste
	// One more time would move the estimate by about shift. The gain from that is
	// near the mean excess of a normal distribution, but with longer tails.
	shift := o.variance / math.Sqrt(o.variance+c.table.noise)
	z := math.Abs(lead) / shift
	gain := max(prior, max(0, lead)+0.4*shift/(1+z*(1.25+z*(1+z*z)))-minGain)
	// A server that refuses at once must not be asked again and again.
	failure := max(c.falls.cost, c.best.seconds)
	if reason == Probe && (c.Awaited || c.Budget > 0 && failure > c.Budget.Seconds()) {
		gain, failure = gain-slack, failure*awaitedCost
	}
	o.worth, o.reason = fits*(gain*horizon-slower*o.seconds)-(1-fits)*failure, reason
	if o.worth > c.try.worth {
		c.try = o
	}
}

// lineGain is the gain of a size if it follows the line from the best.
func (c *choice) lineGain(units float64) float64 {
	return max(0, 1-c.table.line(units)/units*c.best.units/c.table.line(c.best.units))
}

// risen is the chance that a limit has risen since it was tested. Testing every
// T seconds costs failure/T of the time, and finding a rise T/2 late loses
// gain × T/2 once in a horizon. With this chance, weigh makes their sum least.
func (c *choice) risen(tested, weight float64) float64 {
	since := (c.table.now - tested) / max(c.table.now-c.changed, horizonBatches*c.best.seconds)
	return min(0.5, weight*since*since/2)
}

// growth weighs a batch larger than any so far. It should take about twice as
// long as the largest, so that an overshoot is never costly.
func (c *choice) growth(room float64) {
	t, factor, prior := &c.table, 2.0, farGain
	seconds := t.seconds(c.reach)
	// The case for growing rests on the launch, and that on the smallest size. A stall
	// there would mislead it, so that size is timed again once this costs little.
	if e := &t.entries[0]; e.runs < 2 && c.filled(e.size, c.size) <= e.size && !c.Awaited && 4*t.seconds(e.units) < seconds && e.seen < t.now/2 {
		c.try = option{limit: min(e.size, c.safe), worth: inf, reason: Trial}
		return
	}
	if t.seconds(4*c.reach) < seconds*(2-2*math.Sqrt(t.noise)) || len(t.entries) == 1 {
		factor = 4
	}
	if far := 4 * c.reach; c.reach >= farthest*c.best.units && t.trend(len(t.entries)-1, far) > (1-slack)*far*c.best.price {
		return
	}
	top := &t.entries[len(t.entries)-1]
	price := top.cost * min(top.pace, t.pace) // the pace may be wrong
	if c.Awaited && c.full >= backlog && price < c.best.price*(1+outlier*math.Sqrt(t.noise)) {
		prior = queueGain
	}
	limit := min(max(factor*c.reach, c.next(c.reach, c.size)), room, c.most)
	if c.filled(limit, c.size) > c.reach {
		c.weigh(limit, 1, prior, c.horizon, Growing)
	}
}

// trials weighs the safe sizes: one item, each size that has run, and one between each two.
func (c *choice) trials() {
	t, below := &c.table, c.size
	c.weigh(c.size, 1, 0, c.horizon, Trial)
	for i := range t.entries {
		e := &t.entries[i]
		if e.size <= c.size {
			continue
		}
		limit := min(e.size, c.safe)
		between := middle(below, limit)
		further, again := 0.0, 0.0
		if e.runs < 2 && e.size > c.best.units && (!c.limits.Sized || c.best.seconds < timeSlice) {
			// Its one time may have been a stall, which would keep the batch from growing.
			// Mixed items leave many such sizes, too many to repeat unless batches are brief.
			again = min(0.5, stallOdds*t.noise) * c.lineGain(2*e.units)
		}
		if i > 1 && limit > overstep*below {
			// The smaller sizes may point to a clear gain before the next is reached.
			far := math.Sqrt(between * limit)
			further = max(0, 1-t.trend(i-1, far)/far/c.best.price-2*slack) / 2
		}
		if i > 0 && below >= c.best.units && below < 1.1*c.best.units && e.ratio > 1.2*t.entries[i-1].ratio {
			// A cliff may stand further on, or have moved since.
			further = max(further, c.lineGain(between)/2)
			again += c.risen(max(e.seen, c.changed), blindWeight) * c.lineGain(2*below)
		}
		// Whole items may not make up such a size. A hope that no trial can settle would last for ever.
		if between = rounded(between); c.filled(between, c.size) > below && between < limit {
			c.weigh(between, 1, further, c.horizon, Trial)
		}
		// The pace may be wrong. By the clock alone, this size may have beaten what the best does now.
		again += c.risen(e.seen, fallenWeight) * max(0, 1-e.cost*e.pace*c.best.units/c.best.seconds)
		if rounded(c.filled(limit, c.size)) != e.size {
			again = 0
		}
		c.weigh(limit, 1, again, c.horizon, Trial)
		below = e.size
		if below >= c.safe {
			return
		}
	}
}

// middle is the size that ends in the most zero bits, in the middle third of the
// octaves between two. Hardware works in tiles, so such sizes tend to be fastest.
func middle(below, above float64) float64 {
	third := math.Cbrt(above / below)
	lo, hi := uint64(below*third), uint64(above/third)
	if hi <= lo {
		return math.Round(math.Sqrt(below * above))
	}
	shift := bits.Len64(lo^hi) - 1
	return float64(hi >> shift << shift)
}

// probes weighs sizes that may fail: inside the wall's bracket, and beyond it.
// hint is the limit that the readings set, and room the bytes behind it.
func (c *choice) probes(w view, hint, room float64) {
	f, base, edge := &c.falls, max(c.size, min(w.proven, hint)), min(w.failed, hint)
	walled, fallen := w.failed < inf && w.proven < hint, w.former > overstep*base
	if inside := max(middle(base, edge), c.next(base, c.size)); walled && c.filled(inside, c.size) < w.failed && inside <= hint {
		bracket, horizon := math.Log2(w.failed/base), c.horizon
		if f.recurs {
			horizon = min(horizon, (c.table.now-c.changed)/2)
		}
		// Where these items leave part of the limit unused, the rest of the gain is theirs alone.
		horizon *= math.Log(inside/base) / math.Log(inside/min(base, c.filled(base, c.size)))
		c.weigh(inside, math.Log2(w.failed/inside)/bracket, 0, horizon, Probe)
	}

	chance := c.risen(f.tried, blindWeight)
	switch {
	case f.shown && room > f.room:
		chance = 0.9
	case f.shown: // blindWeight, in case the readings miss the rise
	case !walled:
		chance = c.risen(f.tried, sightedWeight)
	case f.untested && f.recurs:
		chance = max(chance, f.retryOdds)
	case fallen && !f.recurs:
		chance = c.risen(f.tried, fallenWeight)
	case fallen: // and it keeps falling
		chance = c.risen(f.tried, fallenWeight/3.0)
	}
	beyond := min(c.most, max(2*base, min(w.former, hint)))
	gain := min(c.lineGain(beyond), 1-c.option(beyond).price/c.best.price)
	c.weigh(max(overstep*edge, c.next(base, c.size)), chance, gain, c.horizon, Probe)
}
