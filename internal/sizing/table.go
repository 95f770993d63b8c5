package sizing

import (
	"math"
	"slices"
	"sort"
)

// Spreads are standard deviations, as shares of a batch's time.
const (
	// overhead is the seconds that it takes to form a batch and hand its results
	// on, with the switches of threads and a call of a sink. The function's own time
	// does not show it, so a very fast function would look flat.
	overhead = 100e-6
	// firstNoise is the spread of one size's times until some have been compared.
	firstNoise = 0.05
	// roughness is how far a size stands out from its neighbors, as steps make it.
	// It is learned within these bounds, starting at the upper one.
	minRoughness, maxRoughness = 0.004, 0.035
	// bend is the variance that the curve gains in an octave, in units of roughness squared.
	bend = 3
	// outlier is the number of spreads beyond which a time is no chance.
	outlier = 3
	// drift is the share of each error of an estimate that goes to the pace.
	drift = 0.07
	// maxPace keeps a clock that is all noise from running the pace out of range.
	maxPace = 1000
	// memory is the number of batches that the noise looks back on.
	memory = 32
	// fewRuns is the number of times below which one stall can spoil a size's mean.
	fewRuns = 4
	// cliff is a slowdown that no roughness or noise explains.
	cliff = 2
	// offLine is how many times the cost of a unit in a smaller batch puts a size past a
	// cliff, where it says nothing about the line.
	offLine = 3
	// refitEvery is the seconds of batches that pay for going over the whole table.
	refitEvery = 2e-3
)

// entry is what the batches of about one size were measured to do.
type entry struct {
	size    float64 // the most units that count as this size
	units   float64 // their mean
	cost    float64 // mean seconds a unit, at a pace of 1
	runs    float64
	seen    float64 // when one last ran
	largest float64 // item of that one
	pace    float64 // at that time

	belief         // of the log of its time over the line's, given its neighbors too
	ratio  float64 // that, as a factor
}

// belief is a normal distribution. One of infinite variance says nothing.
type belief struct{ mean, variance float64 }

// with adds what b says, unless they cannot both be right: a cliff is not smoothed.
func (a belief) with(b belief) belief {
	gap, sum := b.mean-a.mean, a.variance+b.variance
	if sum == inf || gap*gap > outlier*outlier*sum {
		return a
	}
	return belief{a.mean + gap*a.variance/sum, a.variance * b.variance / sum}
}

// timing is one batch on the clock.
type timing struct{ units, seconds, largest float64 }

// table remembers the speed of each size that has run, and estimates any other:
//
//	seconds = pace × ratio(units) × (launch + perUnit × units)
//
// The line is a first guess. The ratio corrects it by what was measured at that
// size and near it. The pace follows the whole machine, so that sizes that were
// timed at different hours can be compared.
type table struct {
	entries         []entry // ascending
	launch, perUnit float64
	pace            float64
	noise, repeats  float64 // the variance of one size's times, and the batches on which it rests
	roughness       float64 // a variance too
	held            timing  // a surprise that the next batch will explain
	now, fitted     float64 // seconds timed, in all and at the latest fit
}

func newTable() table {
	return table{pace: 1, noise: firstNoise * firstNoise, repeats: 2, roughness: maxRoughness * maxRoughness}
}

// rounded is the next size up with five significant bits: there are 16 in an octave.
func rounded(units float64) float64 {
	share, octave := math.Frexp(units)
	return math.Ldexp(math.Ceil(share*32), octave-5)
}

// find returns the place of units' entry, or of the next if it has none.
func (t *table) find(units float64) (at int, found bool) {
	at = sort.Search(len(t.entries), func(i int) bool { return t.entries[i].size >= units })
	return at, at < len(t.entries) && t.entries[at].size == rounded(units)
}

func (t *table) line(units float64) float64 { return t.pace * (t.launch + t.perUnit*units) }

// estimate returns the seconds that a batch should take, and the variance of that.
func (t *table) estimate(units float64) (seconds, variance float64) {
	at, found := t.find(units)
	switch {
	case len(t.entries) == 0:
		return t.line(units), inf
	case found:
		return t.line(units) * t.entries[at].ratio, t.entries[at].variance
	case at == 0:
		return t.line(units) * t.entries[0].ratio, t.beyond(t.entries[0].units / units)
	case at == len(t.entries):
		// The line stands, unless the largest sizes bend up from it, or are under it and
		// clearly bend down.
		top, byTrend := &t.entries[at-1], t.trend(at-1, units)
		byLine := t.line(units) * top.ratio
		if top.ratio < 1 {
			byLine = min(byLine, byTrend*(1+2*math.Sqrt(top.variance)))
		}
		return max(byLine, byTrend), t.beyond(units / top.units)
	}
	below, above := &t.entries[at-1], &t.entries[at]
	way := (units - below.units) / (above.units - below.units)
	octaves := min(2, 1.5*(above.units/below.units-1))
	return t.line(units) * (below.ratio + way*(above.ratio-below.ratio)), t.roughness * (1 + bend*octaves*way*(1-way))
}

// trend is the seconds of a larger batch than an entry's, if time goes on rising as
// it did over the octave before, and at most in proportion.
func (t *table) trend(at int, units float64) float64 {
	half, _ := t.find(t.entries[at].units / 2)
	top, before := &t.entries[at], &t.entries[max(0, min(half, at-1))]
	seconds := t.line(top.units) * top.ratio
	slope := (seconds - t.line(before.units)*before.ratio) / max(1, top.units-before.units)
	return seconds + min(max(slope, 0), seconds/top.units)*(units-top.units)
}

// beyond is the variance of an estimate for a size this many times past all that have run.
func (t *table) beyond(factor float64) float64 {
	return t.roughness + 2*bend*maxRoughness*maxRoughness*min(factor-1, 3)
}

func (t *table) seconds(units float64) float64 {
	seconds, _ := t.estimate(units)
	return seconds
}

// within is the most units that take at most these seconds, erring low: beyond a
// size that does, time is taken to grow in proportion or, for one doubling, twice as
// steeply as the line.
func (t *table) within(seconds float64) float64 {
	seconds /= 1 + min(0.5, 2*math.Sqrt(t.noise))
	for i, e := range slices.Backward(t.entries) {
		if took := t.line(e.units) * e.ratio; took <= seconds || i == 0 {
			more := (seconds - took) / (2 * t.pace * t.perUnit * e.ratio)
			if took >= seconds {
				more = -e.units
			}
			return max(e.units*seconds/took, e.units+min(more, e.units))
		}
	}
	return inf
}

// surprise is the log of a batch's time over its estimate, or 0 if chance explains that.
func (t *table) surprise(b timing) float64 {
	seconds, variance := t.estimate(b.units)
	if at, found := t.find(b.units); !found && (at == 0 || len(t.entries) < 3) {
		return 0 // there is no line yet
	}
	if miss := math.Log(b.seconds / seconds); miss*miss > outlier*outlier*(variance+t.noise) {
		return miss
	}
	return 0
}

// knows says that the estimate for a batch rests on items like its own. Time need not
// follow units, so with other items a surprise says nothing about the device.
func (t *table) knows(b timing) bool {
	at, _ := t.find(b.units)
	return len(t.entries) > 0 && distance(t.entries[min(at, len(t.entries)-1)].largest, b.largest) < 1.5
}

// slowdown is the log of a batch's time over its estimate if that is a cliff, or else 0.
func (t *table) slowdown(b timing) float64 {
	if miss := t.surprise(b); miss > math.Log(cliff)+outlier*math.Sqrt(t.noise) {
		return miss
	}
	return 0
}

// add takes a batch's time. A surprise may come from the size, from a stall or
// from the machine, so it is held back while a size that is known runs. If that
// is off in the same way, the machine has changed.
func (t *table) add(b timing) {
	held, miss := t.held, t.surprise(b)
	t.now, t.held = t.now+b.seconds, timing{}
	if at, found := t.find(b.units); found && !t.knows(b) && t.slowdown(b) != 0 {
		t.entries, miss = slices.Delete(t.entries, at, at+1), 0
	}
	if held.units == 0 && miss != 0 {
		t.held = b
		return
	}
	if held.units > 0 {
		same, first := rounded(held.units) == rounded(b.units), t.surprise(held)
		// Missing a size's only time shows no more than that it had stalled, or been lucky.
		if at, known := t.find(b.units); known && first*miss > 0 && t.entries[at].runs >= 2 {
			t.slow(math.Exp(math.Copysign(min(math.Abs(first), math.Abs(miss)), miss)))
		}
		if !same || miss != 0 {
			t.record(held)
		} else {
			t.learnNoise(first)
		}
	}
	if seconds, variance := t.estimate(b.units); miss == 0 && len(t.entries) > 2 {
		t.slow(math.Pow(b.seconds/seconds, drift*t.noise/(t.noise+variance)))
	}
	t.record(b)
}

// slow multiplies the pace.
func (t *table) slow(factor float64) { t.pace = min(max(t.pace*factor, 1.0/maxPace), maxPace) }

// learnNoise learns the noise from the log of a batch's time over its size's mean.
func (t *table) learnNoise(miss float64) {
	t.repeats = min(t.repeats+1, memory)
	t.noise += (min(miss*miss, outlier*outlier*t.noise, 1) + 1e-6 - t.noise) / t.repeats
}

// weight is the number of batches that an entry counts as. The old count as few.
func (t *table) weight(e *entry) float64 {
	stale := 2 * (t.now - e.seen) / t.now
	return min(e.runs, 1/min(1, stale*stale+1e-9))
}

func (t *table) record(b timing) {
	at, found := t.find(b.units)
	if !found {
		t.entries = slices.Insert(t.entries, at, entry{size: rounded(b.units)})
	}
	e, cost := &t.entries[at], b.seconds/b.units/t.pace
	if found {
		e.runs = t.weight(e)
		miss := math.Log(cost/e.cost) / math.Sqrt(1+1/e.runs)
		// Delays only ever add time: a far faster batch shows that a mean of few was a stall.
		// Against many it was luck, and the usual times would then pass for a slower machine.
		if limit := outlier * math.Sqrt(t.noise); miss < -limit && e.runs < fewRuns {
			e.runs = 0
		} else if miss > limit {
			cost, e.runs = min(cost, e.cost*math.Exp(2*limit)), max(1, e.runs/2)
		}
		t.learnNoise(miss)
	}
	e.runs, e.seen, e.largest, e.pace = e.runs+1, t.now, b.largest, t.pace
	e.units += (b.units - e.units) / e.runs
	e.cost += (cost - e.cost) / e.runs
	if e.runs < 3 || t.now >= t.fitted+refitEvery {
		t.fitLine()
		t.smooth()
		t.fitted = t.now
	}
}

// fitLine fits by least squares on relative errors, so that small batches fix
// launch and large ones perUnit.
func (t *table) fitLine() {
	var w, u, s, uu, us float64
	least := inf
	for _, e := range t.entries {
		if least = min(least, e.cost); e.cost > offLine*least {
			continue
		}
		seconds := e.cost * e.units
		k := 1 / (seconds * seconds * (t.noise/e.runs + maxRoughness*maxRoughness))
		w, u, s, uu, us = w+k, u+k*e.units, s+k*seconds, uu+k*e.units*e.units, us+k*e.units*seconds
	}
	t.perUnit = s / u / 2 // with one size, half of its time is taken to be launch
	if spread := w*uu - u*u; spread > 1e-3*w*uu {
		t.perUnit = max(0, (w*us-u*s)/spread)
	}
	t.launch = (s - t.perUnit*u) / w
	if t.launch < overhead/t.pace {
		t.launch = overhead / t.pace
		t.perUnit = max(0, us-t.launch*u) / uu
	}
}

// smooth lets each size borrow from the others. The log of the ratio is taken to
// be a random walk over the octaves, plus each size's own roughness, so one pass up
// and one down gather all that the other sizes say. Under noise a size follows
// its neighbors, and on a quiet clock it speaks for itself.
func (t *table) smooth() {
	var squares, weight float64
	n := len(t.entries)
	for _, up := range []bool{true, false} {
		walk, from := belief{0, inf}, 1.0
		for k := range n {
			e := &t.entries[n-1-k]
			if up {
				e = &t.entries[k]
			}
			own := belief{math.Log(e.cost * e.units / (t.launch + t.perUnit*e.units)), t.noise / t.weight(e)}
			walk.variance += (bend*t.roughness + t.noise/5) * math.Log2(distance(e.units, from))
			if up {
				e.belief = own
			}
			e.belief = e.with(belief{walk.mean, walk.variance + 2*t.roughness})
			e.ratio = math.Exp(e.mean)
			own.variance += t.roughness
			if gap, sum := own.mean-walk.mean, own.variance+walk.variance; up && k > 0 {
				share := t.roughness / sum
				squares, weight = squares+share*min(gap*gap/sum, outlier*outlier), weight+share
			}
			walk, from = own.with(walk), e.units
		}
	}
	// Surprises that are larger than expected raise the roughness. Its upper bound counts as half of one.
	t.roughness = (t.roughness*squares + maxRoughness*maxRoughness/2) / (weight + 0.5)
	t.roughness = min(max(t.roughness, minRoughness*minRoughness), maxRoughness*maxRoughness)
}
