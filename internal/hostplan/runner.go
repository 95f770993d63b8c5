package hostplan

import (
	"math"
	"slices"
	"time"
)

const (
	// firstAlone is the longest that a first batch keeps the other first batches waiting.
	// A server's takes little of this host, and says nothing of another server's speed.
	firstAlone, firstAloneRemote = time.Minute, time.Second
	// sinkGrowth is how many times the largest call before it a Sink's call may be.
	sinkGrowth = 4
	// arenaStep is the most by which an arena is expected to multiply in one call.
	arenaStep = 4
)

// Runner makes the calls of one function in one place, such as on one device. It
// follows the memory that they keep there: an arena that later calls reuse, or
// garbage that they do not.
type Runner struct {
	cost      *Cost
	sink      bool
	firstWait time.Duration // the longest that its first call waits for another

	kept        float64
	keptFrom    float64 // the unclaimed headroom before anything was kept
	warmUp      float64 // the part of kept that the first call left, which may be the model
	largestStep float64 // the most that a later call has added to it
	// The largest call so far. Only calls that are no larger count on what is kept.
	topSize, topUnits float64
	// The most units in any call, and the most units × size. Estimates for items of
	// unlike size are too rough to say alone that a call is no larger.
	mostUnits, mostArea float64
	// widestCost is the bytes per unit that the calls of the most units took. Missed peaks
	// lower the estimate fast, and must not let a Sink's call grow fourfold. It falls slowly
	// to widestOwn, since the rest may have been a batch that began meanwhile.
	widestCost, widestOwn float64
	// churn is the share of its cost that such a call takes anew.
	churn float64
	// stays is the bytes per unit that a call leaves behind.
	stays float64

	offered float64 // the bytes that Limit last allowed
	blocked float64 // the bytes for which it waits
}

// NewRunner returns a runner of batches.
func (c *Cost) NewRunner() *Runner { return &Runner{cost: c, churn: 1, firstWait: firstAlone} }

// NewRemoteRunner returns a runner of batches that run on another host.
func (c *Cost) NewRemoteRunner() *Runner {
	return &Runner{cost: c, churn: 1, firstWait: firstAloneRemote}
}

// NewSink returns a runner of the calls that take results away. Their first
// waits for no other.
func (c *Cost) NewSink() *Runner { return &Runner{cost: c, churn: 1, sink: true} }

// Answer says whether a call may begin.
type Answer int

// The answers.
const (
	Go       Answer = iota
	Wait            // until a claim ends
	Doubtful        // it may not fit, by too few measurements: run other items first
	NoRoom          // one item does not fit until someone else frees memory
	Never           // one item would not fit on an empty host
)

// Unlimited is the limit where nothing is known against any size.
const Unlimited = math.MaxInt64

// Limit returns the most units for a call whose largest item has this size. least
// is the units of the smallest call that can be made, which Go always allows.
// stock, which may be nil, is where its items are held. After Wait the runner
// keeps its place in line until [Runner.Begin] or [Runner.Withdraw].
func (r *Runner) Limit(size, least int64, stock *Stock, now time.Time) (int64, Answer) {
	c, l := r.cost, r.cost.ledger
	r.offered = math.Inf(1)
	if !l.last.Known {
		return Unlimited, Go
	}
	if answer := r.fits(float64(least), stock); answer != Go {
		return 0, answer
	}
	if len(c.classes) == 0 {
		if !l.firstSince.IsZero() && now.Sub(l.firstSince) < r.firstWait {
			return 0, Wait
		}
		return least, Go
	}
	fair, available := r.budget()
	r.offered = min(fair, available)
	if units := r.units(size, r.offered); units >= float64(least) {
		most := max(r.covered(size), r.growth()/c.PerUnit(size))
		if r.sink { // no controller makes its calls grow by steps
			most = min(sinkGrowth*r.topUnits, max(r.mostUnits, r.growth()/r.widestCost))
		}
		return int64(min(units, max(float64(least), most), 1<<62)), Go
	}
	need := r.need(size, float64(least))
	if alone := l.claimed-l.light <= l.allowance() && l.waiting(r) == 0; need <= available || alone {
		return least, Go
	}
	r.contend(need)
	return 0, Wait
}

// Items is the most items, of any size, in the call that Limit last allowed.
func (r *Runner) Items() int {
	if r.cost.perItem == 0 {
		return math.MaxInt
	}
	return int(max(1, min((r.offered+r.kept*(1-r.churn))/r.cost.perItem, 1<<30)))
}

// Need is the bytes that a call of these units surely takes beyond what is in use.
func (r *Runner) Need(units int64) float64 {
	full := r.cost.sure(float64(units))
	if r.kept == 0 {
		return full
	}
	return max(r.churn*full, full-r.kept)
}

// fits says whether the smallest call could run if no other did. It goes by the
// low estimate, so that a cautious guess keeps no item from ever being measured.
func (r *Runner) fits(units float64, stock *Stock) Answer {
	l := r.cost.ledger
	need, room := r.Need(int64(units)), max(l.spare(), l.allowance())
	frees := stock != nil && stock.Heavy()
	if r.sink { // unless it keeps what it takes, as a file in RAM does
		frees = r.stays <= r.cost.PerUnit(1)/2
	}
	if frees { // this is how our own items leave
		room = max(room, l.last.Headroom/2)
	} else if l.last.Level == Critical {
		return NoRoom
	}
	sure := r.cost.measured >= agreeing
	switch {
	case need <= room:
		return Go
	case !sure && !r.sink:
		return Doubtful
	case !sure:
		return Go
	case need > l.last.Limit-l.last.Margin:
		return Never
	}
	return NoRoom
}

// budget returns the runner's fair part of what claims may take, and how much is
// not spoken for. Those that want more than they get share alike what the rest leave.
func (r *Runner) budget() (fair, available float64) {
	l := r.cost.ledger
	budget := r.cost.share * l.spare()
	if l.last.Level > Fine {
		budget *= highShare
	}
	shared, sharers := budget-l.claimed, len(l.contenders)
	for _, claim := range l.claims {
		if claim.limited {
			shared += claim.bytes
			if claim.runner == r { // a server runs several at once
				sharers++
			}
		}
	}
	if !slices.Contains(l.contenders, r) {
		sharers++
	}
	light := l.allowance() - l.light
	return max(shared/float64(sharers), light), max(budget-l.claimed-l.waiting(r), light, 0)
}

// growth is the bytes for a call that is larger than all of the runner's. Calls that
// overlap hide what arenas have kept, since it may as well be theirs for the moment.
// So the calls that may make one grow share only what the last reading shows free.
func (r *Runner) growth() float64 {
	l := r.cost.ledger
	bytes := r.cost.share * (l.last.Headroom - l.last.Margin - l.last.Reserved)
	for _, c := range l.claims {
		if c.record && !c.runner.sink {
			bytes -= c.bytes
		}
	}
	return max(bytes, l.allowance())
}

// top is the cost of the largest call so far.
func (r *Runner) top() float64 { return r.cost.PerUnit(int64(r.topSize)) * r.topUnits }

// covered is the most units, of items of this size, that are no more than have run.
func (r *Runner) covered(size int64) float64 { return min(r.mostUnits, r.mostArea/float64(size)) }

// beyond says that a call is larger than all that the runner has made.
func (r *Runner) beyond(size int64, units float64) bool {
	return units > r.mostUnits || r.cost.PerUnit(size)*units > r.top()
}

// need is the bytes that a call is expected to take beyond what is in use.
func (r *Runner) need(size int64, units float64) float64 {
	full := r.cost.PerUnit(size) * units
	if r.kept == 0 || full > r.top() || units > r.covered(size) {
		return full
	}
	return max(r.churn*full, full-r.kept)
}

// units is the inverse of need.
func (r *Runner) units(size int64, bytes float64) float64 {
	perUnit := r.cost.PerUnit(size)
	if perUnit == 0 {
		return math.Inf(1)
	}
	if r.kept > 0 {
		bytes = max(bytes, min(r.top(), perUnit*r.covered(size), bytes+r.kept, bytes/max(r.churn, 1e-9)))
	}
	return bytes / perUnit * (1 + 1e-9)
}

func (r *Runner) contend(blocked float64) {
	l := r.cost.ledger
	if r.blocked == 0 && blocked > 0 { // it goes to the end of the line
		l.contenders = remove(l.contenders, r)
	}
	r.blocked = blocked
	if !slices.Contains(l.contenders, r) {
		l.contenders = append(l.contenders, r)
	}
}

// Withdraw says that the runner has nothing to run, so that nothing is kept for
// it.
func (r *Runner) Withdraw() {
	l := r.cost.ledger
	l.freed = l.freed || r.blocked > 0
	r.blocked, l.contenders = 0, remove(l.contenders, r)
}

// Tight says that the runner's calls take enough of the room to need watching.
func (r *Runner) Tight(size, units int64) bool { return r.over(size, units, 1.0/16) }

// Slight says that they take so little that their cost may grow a hundredfold unseen.
func (r *Runner) Slight(size, units int64) bool { return !r.over(size, units, 1.0/200) }

func (r *Runner) over(size, units int64, share float64) bool {
	l := r.cost.ledger
	return l.last.Known && (l.last.Level > Fine || r.cost.PerUnit(size)*float64(units) > share*l.spare())
}

// Unmeasured says that the next call is the function's first.
func (r *Runner) Unmeasured() bool { return r.cost.ledger.last.Known && len(r.cost.classes) == 0 }

// Novel says that a call is unlike all that have been measured.
func (r *Runner) Novel(size, units int64) bool {
	return r.cost.ledger.last.Known && r.cost.novel(float64(size), float64(units))
}

// learn takes a measured call that left these bytes behind. One that has failed is
// made again with the same items, so it says nothing sure about others.
func (r *Runner) learn(claim *Claim, stayed float64, failed bool) {
	c := r.cost
	full := c.PerUnit(int64(claim.size)) * claim.units
	record := claim.record || r.beyond(int64(claim.size), claim.units)
	if r.topUnits == 0 {
		c.runners = append(c.runners, r)
	}
	if claim.units >= 2*r.mostUnits && claim.high < r.kept/16 {
		r.kept /= 2 // an arena would have grown, so some of it is someone else's
	}
	if claim.units >= r.mostUnits {
		spread := r.mostUnits / claim.units
		r.widestOwn = max(min(claim.own, claim.low), r.widestOwn*spread)
		r.widestCost = max(claim.low, r.widestOwn, r.widestCost*min(slowFall, spread))
	}
	r.mostUnits, r.mostArea = max(r.mostUnits, claim.units), max(r.mostArea, claim.units*claim.size)
	c.learn(claim, r.mayHaveKept(claim.call.Stock))
	if record {
		c.risen += max(0, c.ledger.unheld()-claim.from-claim.leaving)
	}

	// The low bound rests on the books, so it is sure only as far as the readings fell too.
	surely := max(0, min(claim.low*claim.units, claim.deepestFall)) + r.arena()
	if r.topUnits == 0 {
		r.warmUp, surely = stayed, max(0, surely-stayed)
	}
	if !failed {
		c.learnLeast(claim, surely)
	}

	r.stays = stayed / claim.units
	if record {
		if r.topUnits > 0 {
			r.largestStep = max(r.largestStep, stayed)
		}
		r.kept += stayed
		r.topSize, r.topUnits = claim.size, claim.units
	} else if full > 0 {
		r.churn = min(1, follow(r.churn, claim.low*claim.units/full, claim.high/full))
	}
}

// mayHaveKept is the most that the runner's arena is taken to hold. Where several grow
// at once the books cannot tell whose growth is whose, so each has at least its part of
// what is missing from the host, as far as use has risen across the largest calls.
func (r *Runner) mayHaveKept(stock *Stock) float64 {
	c, l, units := r.cost, r.cost.ledger, 0.0
	if len(c.runners) == 1 {
		return r.kept
	}
	for _, other := range c.runners {
		units += other.mostUnits
	}
	missing := c.firstRoom - l.room
	if stock != nil && !r.sink { // growth passes for results until they fail to leave
		missing += stock.results.bytes
	}
	return max(r.kept, min(c.risen, missing)*r.mostUnits/units)
}

// arena is the part of kept that calls surely need. An arena grows with the calls, by
// steps, while a single jump may have been an input that was read meanwhile.
func (r *Runner) arena() float64 {
	grown := r.kept - r.warmUp
	return max(0, min(grown, arenaStep*(grown-r.largestStep)))
}

// settle lowers kept to what is missing from the host, which results that have
// left and an arena that was freed are not.
func (r *Runner) settle() {
	l := r.cost.ledger
	r.kept = min(r.kept, r.keptFrom-(l.room-l.held))
	if r.kept <= 0 {
		r.kept, r.keptFrom = 0, l.room-l.held
	}
}
