package sizing_test

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/batchguard/batchguard/internal/grouping"
	"github.com/batchguard/batchguard/internal/sizing"
)

// The simulator prices memory in shares: the device holds 1. scale turns a share into bytes.
const scale = 64 << 30

// world is a device and a workload, of which the controller is told
// only what readings and a clock would show.
type world struct {
	sizes   []int64 // of the items
	unsized bool    // the controller is not told the sizes
	counted bool    // it is told how much work is left
	lengths sizing.Lengths

	seconds  func(items int, size float64) float64 // of a padded batch
	vram     func(items int, size float64) float64
	neighbor func(now float64) float64 // VRAM
	ceiling  func(now float64) float64 // the units that the scheduler allows; nil: any
	slowdown func(now float64) float64 // of the whole machine
	luck     func(items int) float64   // the factor, 1 on average, that the choice of items puts on a batch's time

	noise    float64 // the spread of the log of a batch's time
	stalls   float64 // the share of batches that take three times as long
	warmUp   float64 // seconds added to the first batch of each length, or of all
	tuning   float64 // the factor on the time of the first batch of each length
	newHigh  float64 // the factor on the time of a batch that takes more memory than any before
	recovery float64 // seconds lost to a failure
	fragile  float64 // the share of the room, under the wall, in which failure is chance
	spill    float64 // if set, a batch that does not fit is this much slower instead of failing
	caching  bool    // VRAM is kept for reuse
	flaky    float64 // the share of batches that fail whatever their size
	blind    bool    // no VRAM readings
	awaited  bool    // the items are callers, of whom there are always more
}

func at(f func(float64) float64, now float64) float64 {
	if f == nil {
		return 0
	}
	return f(now)
}

// step is one batch of a simulated run.
type step struct {
	now    float64
	items  int
	reason sizing.Reason
	failed bool
}

// run is a controller at work in a world.
type run struct {
	world
	ctrl *sizing.Controller
	rand *rand.Rand

	now        float64
	chance     float64 // the seconds of that which noise and stalls added beyond their mean
	pool, high float64 // kept VRAM, and the most ever taken
	warmed     map[int]bool
	steps      []step
}

func newRun(w world, seed uint64) *run {
	limits := sizing.Limits{MaxItems: 1 << 16, Lengths: w.lengths, Sized: w.sized()}
	return &run{world: w, ctrl: sizing.New(limits), rand: rand.New(rand.NewPCG(seed, 7)), warmed: map[int]bool{}}
}

func (w world) sized() bool { return !w.unsized && slices.Max(w.sizes) > 1 }

// maxSteps ends a run that is stuck at a tiny size. It then scores nothing.
const maxSteps = 20_000

// all works through the items as a batcher would: in rounds of like sizes, with
// a failed batch's items back at the front.
func (r *run) all() *run {
	rule := grouping.Rule{Sized: r.sized(), Padded: true, Lengths: r.lengths}
	var queue grouping.Queue
	planned, read := int64(1), 0
	plan := func(largest int64) sizing.Plan {
		request := sizing.Request{
			Largest: largest, Ceiling: int64(at(r.ceiling, r.now)), Awaited: r.awaited,
			Device: sizing.Free{Bytes: scale * (1 - r.usedVRAM()), Known: !r.blind},
		}
		if r.counted {
			request.Left = queue.Units() + int64(len(r.sizes)-read)
		}
		return r.ctrl.Plan(request)
	}
	for (queue.Len() > 0 || read < len(r.sizes)) && len(r.steps) < maxSteps {
		for ; read < len(r.sizes) && (rule.Sized || int64(queue.Len()) < 8*planned); read++ {
			item := grouping.Item{Index: read, Size: 1}
			if rule.Sized {
				item.Size = r.sizes[read]
			}
			queue.Push(item)
		}
		if rule.Sized {
			queue.Group(1<<17, 128*planned)
		}
		cut := rule.Cut(queue.Front(), plan)
		items := queue.Take(nil, 0, cut.N)
		if planned = max(cut.Plan.Units, planned-planned/32); !r.batch(items, cut) {
			queue.Return(items)
		}
	}
	if len(r.steps) == maxSteps {
		r.now = math.Inf(1)
	}
	return r
}

func (r *run) usedVRAM() float64 { return min(1, at(r.neighbor, r.now)+r.pool) }

func (r *run) batch(items []grouping.Item, cut grouping.Cut) (ok bool) {
	n, size := cut.Shape.Items, 0.0
	for _, it := range items {
		size = max(size, float64(r.sizes[it.Index]))
	}
	need, room := r.vram(n, size), 1-at(r.neighbor, r.now)
	seconds, mean := r.duration(n, size, need)
	ok = need <= room*(1-r.fragile*r.rand.Float64()) && r.rand.Float64() >= r.flaky
	switch {
	case !ok && r.spill > 0:
		ok, seconds, mean = true, seconds*r.spill, mean*r.spill
	case !ok:
		part := min(1, room/need) / 2
		seconds, mean = r.recovery+seconds*part, r.recovery+mean*part
	}
	r.chance += seconds - mean

	o := sizing.Outcome{Shape: cut.Shape, Plan: cut.Plan, Took: time.Duration(seconds * 1e9)}
	before := r.usedVRAM()
	r.pool = max(r.pool, min(need, room))
	peak := r.usedVRAM()
	r.steps = append(r.steps, step{r.now, n, o.Plan.Reason, !ok})
	if r.now += seconds; !r.caching {
		r.pool = 0
	}
	o.Device = sizing.Trace{Known: !r.blind, Total: scale, Before: scale * before, Peak: scale * peak, After: scale * r.usedVRAM()}
	if ok {
		r.ctrl.Succeeded(o)
	} else {
		r.ctrl.Failed(o)
	}
	return ok
}

// duration is the time of a batch, and the mean of that over noise and stalls.
func (r *run) duration(n int, size, need float64) (drawn, mean float64) {
	seconds, jitter := r.seconds(n, size)*(1+at(r.slowdown, r.now)), math.Exp(r.noise*r.rand.NormFloat64())
	if r.rand.Float64() < r.stalls {
		jitter *= 3
	}
	if r.luck != nil {
		jitter *= r.luck(n)
	}
	if need > r.high {
		r.high, seconds = need, seconds*cmp.Or(r.newHigh, 1)
	}
	if !r.warmed[-n] {
		r.warmed[-n], seconds = true, seconds*cmp.Or(r.tuning, 1)
	}
	if len(r.lengths) == 0 {
		n = 0
	}
	warmUp := 0.0
	if !r.warmed[n] {
		r.warmed[n], warmUp = true, r.warmUp
	}
	return seconds*jitter + warmUp, seconds*r.meanJitter() + warmUp
}

func (w world) meanJitter() float64 { return math.Exp(w.noise*w.noise/2) * (1 + 2*w.stalls) }

// ideal is the time of a batcher that knows the world: it sorts the items if it
// may, fails only by chance, and always takes the length with the best rate.
func (w world) ideal() (now float64) {
	sizes := slices.Clone(w.sizes)
	if !w.unsized {
		slices.SortFunc(sizes, func(a, b int64) int { return cmp.Compare(b, a) })
	}
	type state struct{ size, neighbor, ceiling float64 }
	var last state
	var best int
	var bestSeconds float64
	for len(sizes) > 0 {
		next := state{float64(sizes[0]), at(w.neighbor, now), at(w.ceiling, now)}
		if next != last || best > len(sizes) || sizes[0] != sizes[len(sizes)-1] {
			best, bestSeconds = w.fastest(sizes, now)
		}
		last = next
		now += w.flaky / (1 - w.flaky) * (w.recovery + bestSeconds/2)
		now += bestSeconds * w.meanJitter() * (1 + at(w.slowdown, now))
		sizes = sizes[best:]
	}
	return now + w.warmUp
}

// fastest is the batch from the front of sizes with the best rate.
func (w world) fastest(sizes []int64, now float64) (best int, bestSeconds float64) {
	best, bestSeconds = 1, w.seconds(1, float64(sizes[0]))
	room, ceiling := (1-at(w.neighbor, now))*(1-w.fragile), cmp.Or(at(w.ceiling, now), math.Inf(1))
	var size, sum, bestRate float64
	for n := 1; n <= min(len(sizes), 1<<12, 8*best+400); n++ {
		size, sum = max(size, float64(sizes[n-1])), sum+float64(sizes[n-1])
		if w.vram(n, size) > room || float64(n) > ceiling {
			break
		}
		if seconds := w.seconds(n, size); sum/seconds > bestRate && w.lengths.Floor(n) == n {
			best, bestSeconds, bestRate = n, seconds, sum/seconds
		}
	}
	return best, bestSeconds
}

func (r *run) failures() (n int) {
	for _, s := range r.steps {
		if s.failed {
			n++
		}
	}
	return n
}
