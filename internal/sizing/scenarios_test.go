package sizing_test

import (
	"flag"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/batchguard/batchguard/internal/sizing"
)

var (
	seeds     = flag.Int("seeds", 4, "draws of each scenario; raise it for a sweep")
	firstSeed = flag.Uint64("first-seed", 0, "of those draws")
)

// draw is the dice of one scenario.
type draw struct{ *rand.Rand }

func (d draw) between(lo, hi float64) float64 { return lo * math.Pow(hi/lo, d.Float64()) }

func line(launch, perUnit float64) func(int, float64) float64 {
	return func(n int, size float64) float64 { return launch + perUnit*float64(n)*size }
}

// decoder is still gaining speed at the wall, where half of its time is launch.
func (d draw) decoder(batches int) (w world, wall float64) {
	wall = math.Floor(d.between(50, 1500)) + 0.5
	return world{
		sizes:   slices.Repeat([]int64{1}, batches*int(wall)),
		seconds: line(0.2, 0.2/wall), vram: line(0, 1/wall), noise: 0.02, recovery: 0.3,
	}, wall
}

func step01(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// shaped is a model whose time is a line times a factor for each length. Half of
// such devices give no readings, and the others cache.
func (d draw) shaped(batches int, factor func(n float64) float64) world {
	wall, knee := math.Floor(d.between(150, 400))+0.5, d.between(15, 60)
	return world{
		sizes: slices.Repeat([]int64{1}, batches*int(wall)), vram: line(0, 1/wall),
		seconds: func(n int, _ float64) float64 { return 1e-3 * (knee + float64(n)) * factor(float64(n)) },
		noise:   0.02, recovery: 0.3, caching: true, blind: d.IntN(2) == 0, counted: d.IntN(2) == 0,
	}
}

// steps computes in whole tiles, and picks a kernel of its own speed for every few of them.
func (d draw) steps(batches int) world {
	tile, run := float64(int(8)<<d.IntN(3)), float64(1+d.IntN(3))
	var kernels [64]float64
	for i := range kernels {
		kernels[i] = d.between(1, 1.15)
	}
	w := d.shaped(batches, nil)
	w.seconds = func(n int, _ float64) float64 {
		tiles := math.Ceil(float64(n) / tile)
		return 1e-3 * (4 + tiles*tile) * kernels[int(tiles/run)%len(kernels)]
	}
	return w
}

// fastPath spares a few items the launch. Large batches are still faster.
func (d draw) fastPath() world {
	w, upTo := d.shaped(600, func(float64) float64 { return 1 }), 1+d.IntN(8)
	usual := w.seconds
	w.seconds = func(n int, size float64) float64 {
		if n <= upTo {
			return 2e-3 * float64(n)
		}
		return usual(n, size)
	}
	return w
}

// adapters launches once for each adapter that a batch's items happen to name, so
// small batches gain little over single items, and their times scatter widely.
func (d draw) adapters(batches int) world {
	w, count, launch := d.shaped(batches, nil), math.Round(d.between(8, 64)), d.between(0.005, 0.5)
	seconds := func(launches float64, n int) float64 { return launch * (launches + float64(n)/60) }
	w.seconds = func(n int, _ float64) float64 { return seconds(count*(1-math.Pow(1-1/count, float64(n))), n) }
	w.luck = func(n int) float64 {
		var named uint64
		for range n {
			named |= 1 << d.IntN(int(count))
		}
		return seconds(float64(bits.OnesCount64(named)), n) / w.seconds(n, 1)
	}
	return w
}

// growing has items that lengthen as the job goes on, and does not say so.
func (d draw) growing(launch float64) world {
	w, _ := d.encoder(100_000, 4096)
	first, last := d.between(8, 40), d.between(300, 1000)
	for i := range w.sizes {
		w.sizes[i] = int64(first + (last-first)*float64(i)/float64(len(w.sizes)))
	}
	w.unsized, w.blind, w.caching = true, d.IntN(2) == 0, d.IntN(2) == 0
	w.seconds = line(launch, w.seconds(1, 1)-w.seconds(0, 0))
	return w
}

// encoder works on texts of log-normal length.
func (d draw) encoder(texts int, longest float64) (w world, tokens float64) {
	tokens = d.between(30_000, 100_000)
	w = world{seconds: line(0.05, 0.5/tokens), vram: line(0, 1/tokens), noise: 0.02, recovery: 0.3}
	for range texts {
		w.sizes = append(w.sizes, int64(min(longest, 1+100*math.Exp(d.NormFloat64()))))
	}
	return w, tokens
}

// cpu is fastest at about best items, and loses slope of its speed with each
// doubling beyond, as its caches overflow.
func cpu(items int, item, best, slope float64) world {
	return world{
		sizes: slices.Repeat([]int64{1}, items), vram: line(0, 1e-6), noise: 0.1, stalls: 0.02, warmUp: 10 * item,
		seconds: func(n int, size float64) float64 {
			return item * size * ((best-1)*slope + float64(n)*(1+slope*max(0, math.Log2(float64(n)/best))))
		},
	}
}

// ocr follows the times of a text-line recognizer in ONNX Runtime on one core:
// flat up to 1,500 columns of pixels in a batch, and 85% slower from 6,000 on.
func (d draw) ocr() world {
	w := world{vram: line(0, 1e-6), blind: true, noise: 0.06, stalls: 0.01, warmUp: 0.02, newHigh: 1.2, recovery: 0.02}
	w.seconds = func(n int, size float64) float64 {
		units := float64(n) * size
		return 2e-3 + units*55e-6*(1+0.85*min(max(math.Log2(units/1500)/2, 0), 1))
	}
	for range 1000 {
		w.sizes = append(w.sizes, 50+d.Int64N(550))
	}
	w.counted = d.IntN(2) == 0
	return w
}

// visits holds a share for every other stay of some 30 to 60 seconds.
func (d draw) visits(share float64) func(float64) float64 {
	stay := d.between(30, 60)
	return func(now float64) float64 { return share * float64(int(now/stay)%2) }
}

// onDecoder is a scenario that changes a decoder with 600 batches of work.
func onDecoder(change func(w *world, d draw, wall float64)) func(draw) world {
	return func(d draw) world {
		w, wall := d.decoder(600)
		change(&w, d, wall)
		return w
	}
}

func onEncoder(change func(w *world, d draw, tokens float64)) func(draw) world {
	return func(d draw) world {
		w, tokens := d.encoder(100_000, 4096)
		change(&w, d, tokens)
		return w
	}
}

func attention(tokens float64) func(int, float64) float64 {
	return func(n int, size float64) float64 { return float64(n) * size * (1 + size/700) / tokens }
}

// Each floor is a share of the ideal's speed, for the mean of the draws.
var scenarios = []struct {
	name  string
	floor float64
	world func(draw) world
}{
	{"steady", 0.97, onDecoder(func(*world, draw, float64) {})},
	{"short job", 0.85, func(d draw) world { w, _ := d.decoder(25); return w }},
	{"short job, blind", 0.72, func(d draw) world { w, _ := d.decoder(25); w.blind = true; return w }},
	{"saturated", 0.98, onDecoder(func(w *world, _ draw, wall float64) { w.seconds = line(0.004, 0.2/wall) })},
	{"blind", 0.96, onDecoder(func(w *world, _ draw, _ float64) { w.blind = true })},
	{"a wall of a few items", 0.95, func(d draw) world {
		w, _ := d.decoder(2)
		wall := math.Floor(d.between(2, 9)) + 0.5
		w.sizes, w.seconds, w.vram, w.blind = slices.Repeat([]int64{1}, 3000), line(0.2, 0.2/wall), line(0, 1/wall), true
		return w
	}},
	{"costly failures", 0.85, onDecoder(func(w *world, _ draw, _ float64) { w.blind, w.recovery = true, 5 })},
	{"caching allocator", 0.96, onDecoder(func(w *world, _ draw, _ float64) { w.caching = true })},
	{"fixed workspace", 0.95, onDecoder(func(w *world, _ draw, wall float64) { w.vram = line(0.6, 0.4/wall) })},
	{"fragmentation", 0.94, onDecoder(func(w *world, d draw, _ float64) { w.caching, w.fragile = true, d.between(0.1, 0.3) })},
	{"neighbor", 0.96, onDecoder(func(w *world, d draw, _ float64) { w.neighbor = d.visits(d.between(0.5, 0.9)) })},
	{"neighbor, fragmentation", 0.92, onDecoder(func(w *world, d draw, _ float64) {
		w.neighbor, w.fragile = d.visits(d.between(0.5, 0.9)), 0.2
	})},
	{"neighbor, caching", 0.84, onDecoder(func(w *world, d draw, _ float64) {
		w.neighbor, w.caching = d.visits(d.between(0.5, 0.9)), true
	})},
	{"neighbor, blind", 0.84, onDecoder(func(w *world, d draw, _ float64) {
		w.neighbor, w.blind = d.visits(d.between(0.5, 0.9)), true
	})},
	{"neighbor leaves, blind", 0.85, onDecoder(func(w *world, d draw, _ float64) {
		leaves := d.between(30, 90)
		w.blind, w.neighbor = true, func(now float64) float64 { return 0.8 * float64(1-min(1, int(now/leaves))) }
	})},
	{"neighbor swells, blind", 0.81, onDecoder(func(w *world, d draw, _ float64) {
		period := d.between(15, 40)
		w.blind, w.neighbor = true, func(now float64) float64 { return 0.35 * (1 - math.Cos(now/period)) }
	})},
	{"spill", 0.9, onDecoder(func(w *world, d draw, _ float64) { w.blind, w.spill = true, d.between(3, 10) })},
	{"spill, neighbor", 0.75, onDecoder(func(w *world, d draw, _ float64) {
		w.blind, w.spill, w.neighbor = true, d.between(3, 10), d.visits(d.between(0.5, 0.8))
	})},
	{"spill, neighbor leaves", 0.75, onDecoder(func(w *world, d draw, _ float64) {
		leaves := d.between(20, 60)
		w.blind, w.spill, w.neighbor = true, d.between(3, 10), func(now float64) float64 { return 0.8 * step01(now < leaves) }
	})},
	{"noisy clock", 0.94, onDecoder(func(w *world, _ draw, _ float64) { w.noise, w.stalls = 0.25, 0.03 })},
	{"wild clock", 0.85, func(d draw) world {
		w, _ := d.decoder(1)
		w.sizes, w.seconds, w.noise, w.stalls = slices.Repeat([]int64{1}, 5000), line(0.3, 0.004), 0.35, 0.1
		w.vram, w.ceiling = line(0, 1e-6), func(now float64) float64 { return 85 - min(50, max(0, now-10)) }
		return w
	}},
	{"slow spells", 0.94, onDecoder(func(w *world, d draw, _ float64) { w.slowdown = d.visits(2) })},
	{"warm-up at each new high", 0.93, onDecoder(func(w *world, _ draw, _ float64) { w.warmUp, w.newHigh = 10, 3 })},
	{"each new length is tuned", 0.9, func(d draw) world { w := d.steps(1500); w.tuning = d.between(2, 10); return w }},
	{"compiled shapes", 0.93, onDecoder(func(w *world, _ draw, _ float64) {
		w.lengths, w.warmUp, w.blind = sizing.Lengths{1, 8, 32, 128, 512, 2048}, 3, true
	})},
	{"a ceiling that moves", 0.96, onDecoder(func(w *world, d draw, wall float64) {
		visits := d.visits(0.7)
		w.ceiling = func(now float64) float64 { return wall * (0.8 - visits(now)) }
	})},
	{"chance failures", 0.75, onDecoder(func(w *world, _ draw, _ float64) { w.blind, w.flaky = true, 0.1 })},
	{"callers only", 0.96, onDecoder(func(w *world, _ draw, _ float64) { w.awaited = true })},
	{"callers only, blind", 0.9, onDecoder(func(w *world, _ draw, _ float64) { w.awaited, w.blind = true, true })},
	{"steps", 0.97, func(d draw) world { return d.steps(1500) }},
	{"steps, short job", 0.93, func(d draw) world { return d.steps(100) }},
	{"steps, slow spells", 0.93, func(d draw) world { w := d.steps(1500); w.slowdown = d.visits(0.5); return w }},
	{"a dip before a rise", 0.96, func(d draw) world {
		from, depth := d.between(4, 32), d.between(0.3, 1.5)
		return d.shaped(600, func(n float64) float64 { return 1 + depth*math.Exp(-4*math.Pow(math.Log(n/from), 2)) })
	}},
	{"a fast path for small batches", 0.96, func(d draw) world { return d.fastPath() }},
	{"a fast path, callers only", 0.9, func(d draw) world { w := d.fastPath(); w.awaited = true; return w }},
	{"a cliff", 0.94, func(d draw) world {
		edge, fall := d.between(20, 120), d.between(1, 8)
		return d.shaped(300, func(n float64) float64 { return 1 + fall*step01(n > edge) })
	}},
	{"a steep slope past the peak", 0.95, func(d draw) world {
		peak := d.between(20, 120)
		return d.shaped(300, func(n float64) float64 { return max(1, n*n/peak/peak) })
	}},
	{"a launch for each adapter", 0.95, func(d draw) world { return d.adapters(1000) }},
	{"a launch for each adapter, callers only", 0.9, func(d draw) world { w := d.adapters(200); w.awaited = true; return w }},
	{"items grow, not told", 0.9, func(d draw) world { return d.growing(0.05) }},
	{"items grow, not told, long launch", 0.88, func(d draw) world { return d.growing(0.3) }},
	{"items sorted by length, not told", 0.78, onEncoder(func(w *world, d draw, _ float64) {
		w.sizes, w.unsized, w.blind = slices.Sorted(slices.Values(w.sizes[:40_000])), true, d.IntN(2) == 0
	})},
	{"mixed lengths", 0.95, onEncoder(func(*world, draw, float64) {})},
	{"mixed lengths, blind", 0.92, onEncoder(func(w *world, _ draw, _ float64) { w.blind = true })},
	{"mixed lengths, not told", 0.7, onEncoder(func(w *world, _ draw, _ float64) { w.sizes, w.unsized = w.sizes[:20_000], true })},
	{"mixed lengths, neighbor", 0.92, onEncoder(func(w *world, d draw, _ float64) { w.neighbor = d.visits(0.7) })},
	{"a model that is slower for large items", 0.78, func(d draw) world {
		large, wall := d.between(200, 1000), d.between(20, 60)
		w := world{vram: line(0, 1/large/wall), noise: 0.05, recovery: 0.3, blind: true}
		w.sizes = slices.Concat(slices.Repeat([]int64{1}, int(d.between(2, 8)*large)), slices.Repeat([]int64{int64(large)}, 4000))
		w.seconds = func(_ int, size float64) float64 { return 0.02 + 0.3*step01(size > 1) }
		w.ceiling = func(now float64) float64 { return large * min(1.5+now*now, 2*wall) }
		return w
	}},
	{"a limit on items", 0.93, onEncoder(func(w *world, _ draw, _ float64) {
		w.blind, w.recovery, w.vram = true, 0.01, func(n int, _ float64) float64 { return float64(n) / 96.5 }
	})},
	{"attention", 0.94, onEncoder(func(w *world, _ draw, tokens float64) { w.vram = attention(tokens) })},
	{"attention, caching", 0.92, onEncoder(func(w *world, _ draw, tokens float64) { w.vram, w.caching = attention(tokens), true })},
	{"CPU, best at one item", 0.9, func(draw) world { return cpu(1000, 0.03, 1, 0.12) }},
	{"CPU, best at one item, mixed widths", 0.88, func(d draw) world {
		w := cpu(1000, 1e-4, 1, 0.08)
		for i := range w.sizes {
			w.sizes[i] = 32 + d.Int64N(650)
		}
		return w
	}},
	{"OCR on a CPU", 0.9, func(d draw) world { return d.ocr() }},
	{"OCR on a CPU, small arena", 0.9, func(d draw) world {
		w := d.ocr()
		w.vram, w.fragile = line(0, 1.0/4600), 0.05
		return w
	}},
	{"OCR on a busy CPU", 0.85, func(d draw) world {
		w, period := d.ocr(), d.between(0.3, 2)
		w.noise, w.slowdown = 0.25, func(now float64) float64 { return 1 + math.Sin(now/period) }
		return w
	}},
	{"text on a CPU that starts busy", 0.96, func(d draw) world {
		w, busy := world{vram: line(0, 1e-6), blind: true, noise: 0.05, stalls: 0.01, newHigh: 1.1}, d.between(0.05, 0.3)
		w.seconds = func(n int, size float64) float64 {
			units := float64(n) * size
			return 4e-3 + units*(140e-6+0.16e-6*size)*(1+0.05*min(max(math.Log2(units/800), 0), 2))
		}
		w.slowdown = func(now float64) float64 { return 2 * step01(now < busy) }
		for range 1200 {
			w.sizes = append(w.sizes, int64(min(256, 80*math.Exp(d.NormFloat64()/2))))
		}
		return w
	}},
	{"brief batches of text, with many stalls", 0.95, func(d draw) world {
		w := world{vram: line(0, 1e-7), blind: true, noise: 0.1, stalls: 0.15, seconds: line(d.between(2e-4, 4e-4), 4e-7)}
		for range 100_000 {
			w.sizes = append(w.sizes, 20+d.Int64N(60))
		}
		return w
	}},
	{"CPU, best in between", 0.93, func(d draw) world { return cpu(500_000, 1e-5, d.between(32, 256), 0.1) }},
	{"CPU, flat", 0.96, func(draw) world {
		w := cpu(500_000, 1e-5, 1, 0)
		w.seconds = line(1e-4, 1e-5)
		return w
	}},
}

// TestScenarios checks speed against the ideal. With -v it prints the table in the docs.
func TestScenarios(t *testing.T) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			mean, worst, failed := 0.0, math.Inf(1), 0.0
			for seed := *firstSeed; seed < *firstSeed+uint64(*seeds); seed++ {
				w := s.world(draw{rand.New(rand.NewPCG(seed, 11))})
				r := newRun(w, seed).all()
				// The ideal pays the mean of the noise, so the run does too. What the noise made it choose still counts.
				score := w.ideal() / (r.now - r.chance)
				mean, worst = mean+score/float64(*seeds), min(worst, score)
				failed += 100 * float64(r.failures()) / float64(len(r.steps)**seeds)
			}
			t.Logf("| %s | %.3f | %.2f | %.1f%% |", s.name, mean, worst, failed)
			if mean < s.floor || worst < 0.8*s.floor {
				t.Errorf("speed is %.3f of the ideal's, and %.2f at worst; want %.2f", mean, worst, s.floor)
			}
		})
	}
}
