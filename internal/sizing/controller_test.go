package sizing_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/batchguard/batchguard/internal/grouping"
	"github.com/batchguard/batchguard/internal/sizing"
)

// Whatever it is told, a plan keeps to the limits, and the plan after a failure
// is smaller, so that a retry always ends.
func TestPlansUnderRandomOutcomes(t *testing.T) {
	for seed := range uint64(60) {
		d := draw{rand.New(rand.NewPCG(seed, 3))}
		limits := sizing.Limits{MaxItems: int(d.between(1, 5000)), Sized: seed%2 == 0}
		c, r, failRate := sizing.New(limits), sizing.Request{Largest: 1}, d.Float64()/2
		failed := int64(math.MaxInt64)
		for batch := range 400 {
			if failed == math.MaxInt64 {
				r.Awaited, r.Ceiling = d.IntN(3) == 0, int64(d.IntN(2))*int64(d.between(1, 1e5))
				r.Budget = time.Duration(d.IntN(2)) * time.Duration(d.between(1, 1e10))
				if limits.Sized && d.IntN(8) == 0 {
					r.Largest = int64(d.between(1, 1000))
				}
			}
			p := c.Plan(r)
			items := p.Units / r.Largest
			if items < 1 || items > int64(limits.MaxItems) || items > 1 && (items >= failed || r.Ceiling > 0 && p.Units > r.Ceiling) {
				t.Fatalf("seed %d, batch %d: %+v for %+v, after a failure at %d", seed, batch, p, r, failed)
			}
			if d.IntN(4) == 0 {
				items = 1 + d.Int64N(items)
			}
			o := sizing.Outcome{Plan: p, Shape: sizing.Shape{Items: int(items), Largest: r.Largest, Units: items * r.Largest}}
			o.Took = time.Duration(d.IntN(8)) * time.Duration(d.between(1e3, 1e9))
			if failed = math.MaxInt64; d.Float64() < failRate {
				c.Failed(o)
				if items > 1 { // a lone item says nothing about the wall
					failed = items
				}
			} else {
				c.Succeeded(o)
			}
			if took := c.Duration(p.Units); took < 0 {
				t.Fatalf("seed %d, batch %d: %d units would take %v", seed, batch, p.Units, took)
			}
		}
	}
}

func TestDurationFollowsSteps(t *testing.T) {
	w := draw{rand.New(rand.NewPCG(1, 1))}.steps(500)
	r := newRun(w, 1).all()
	for _, s := range r.steps[len(r.steps)/2 : len(r.steps)-1] {
		got, want := r.ctrl.Duration(int64(s.items)).Seconds(), w.seconds(s.items, 1)
		if !s.failed && math.Abs(got/want-1) > 0.06 {
			t.Fatalf("%d items take %.4f s, not %.4f s", s.items, want, got)
		}
	}
}

// Some batches are lucky, as with hits in a cache. That says nothing about other sizes.
func TestLuckyBatchesLeaveThePaceAlone(t *testing.T) {
	for seed := range uint64(100) {
		c, dice := sizing.New(sizing.Limits{MaxItems: 100}), rand.New(rand.NewPCG(seed, 1))
		run := func(items int, took time.Duration) {
			c.Succeeded(sizing.Outcome{Shape: sizing.Shape{Items: items, Largest: 1, Units: int64(items)}, Took: took})
		}
		run(1, 15*time.Millisecond)
		run(3, 30*time.Millisecond)
		run(10, 130*time.Millisecond)
		for range 3000 {
			misses := 1 + step01(dice.IntN(10) > 0) + step01(dice.IntN(10) > 0)
			run(3, time.Duration(15*misses)*time.Millisecond)
		}
		if took := c.Duration(10); took > 300*time.Millisecond {
			t.Errorf("seed %d: 10 items took 130 ms, and are now expected to take %v", seed, took)
		}
	}
}

func TestPlanDoesNotAllocate(t *testing.T) {
	c := newRun(draw{rand.New(rand.NewPCG(1, 1))}.steps(100), 1).all().ctrl
	if n := testing.AllocsPerRun(10, func() { c.Plan(sizing.Request{Largest: 1, Budget: time.Second}) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

// Two middling items would be faster than one, but the wall is just above the
// largest item. Each round of sorted items brings the same temptation again.
func TestASettledWallIsLeftAlone(t *testing.T) {
	const wall = 4000
	c, rule := sizing.New(sizing.Limits{MaxItems: 1000, Sized: true}), grouping.Rule{Sized: true}
	dice, failures := rand.New(rand.NewPCG(1, 1)), 0
	var queue grouping.Queue
	for round := range 60 {
		for i := range 500 {
			queue.Push(grouping.Item{Index: i, Size: min(wall, 500+dice.Int64N(3*wall))})
		}
		for queue.Group(500, math.MaxInt64); queue.Len() > 0; {
			cut := rule.Cut(queue.Front(), func(largest int64) sizing.Plan { return c.Plan(sizing.Request{Largest: largest}) })
			o := sizing.Outcome{Shape: cut.Shape, Plan: cut.Plan, Took: 3*time.Millisecond + time.Duration(cut.Shape.Units)*8*time.Microsecond}
			if cut.Shape.Units <= wall {
				queue.Skip(cut.N)
				c.Succeeded(o)
				continue
			}
			o.Took = 250 * time.Millisecond
			c.Failed(o)
			if round >= 10 {
				failures++
			}
		}
	}
	if failures > 12 {
		t.Errorf("%d failures in the last 50 rounds", failures)
	}
}

func TestTheMarginOfVRAMCostsNoWholeItemOfAFew(t *testing.T) {
	w := world{sizes: slices.Repeat([]int64{1}, 100), seconds: line(0.2, 0.05), vram: line(0, 1/4.02), recovery: 0.3}
	if r := newRun(w, 1).all(); r.steps[10].items != 4 || r.failures() > 0 {
		t.Errorf("4 items fit, and the batches were %v", r.steps)
	}
}
