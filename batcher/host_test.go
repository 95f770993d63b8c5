package batcher_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/batchguard/batchguard/batcher"
	"github.com/batchguard/batchguard/gpuinfo"
	"github.com/batchguard/batchguard/gpuinfo/gpufake"
	"github.com/batchguard/batchguard/memguard"
)

// staged is a device whose host of 16 GiB runs out at 256 units, before VRAM does.
func staged(host *gpufake.Host, ordinal int) *gpufake.Device {
	cfg := hungry()
	cfg.Ordinal, cfg.Host, cfg.HostBytesPerUnit = ordinal, host, 64*gpufake.MiB
	return gpufake.New(cfg)
}

func newHost(t *testing.T) *gpufake.Host {
	host := gpufake.NewHost(16 * gpufake.GiB)
	t.Cleanup(func() {
		if host.Crossed() {
			t.Errorf("the host ran out of memory: %d MiB were in use", host.Peak()/gpufake.MiB)
		}
	})
	return host
}

type probeFunc func() (memguard.Usage, error)

func (f probeFunc) Usage() (memguard.Usage, error) { return f() }

func TestHostRAM(t *testing.T) {
	simulate(t, "half of it is planned for", func(t *testing.T) {
		b := start(t, compute, config{}, staged(newHost(t), 0))
		runAll(t, b, items(20_000))
		stats := b.Stats().Devices[0]
		within(t, "batch", stats.Limit, 115, 121)
		if stats.Reason != batcher.ReasonHostMemory {
			t.Errorf("reason %q", stats.Reason)
		}
	})

	simulate(t, "or as much as HostShare says", func(t *testing.T) {
		b := start(t, compute, config{HostShare: 0.9}, staged(newHost(t), 0))
		runAll(t, b, items(20_000))
		within(t, "batch", b.Stats().Devices[0].Limit, 210, 218)
	})

	simulate(t, "unified memory counts once", func(t *testing.T) {
		cfg := hungry()
		cfg.Host, cfg.Unified, cfg.BytesPerUnit = newHost(t), true, 64*gpufake.MiB
		b := start(t, compute, config{}, gpufake.New(cfg))
		runAll(t, b, items(20_000))
		within(t, "batch", b.Stats().Devices[0].Limit, 115, 121)
	})

	// Models that start at one moment may be charged for each other, which is safe but slower.
	for _, measuredAlone := range []bool{true, false} {
		simulate(t, fmt.Sprint("is shared by batchers and by devices, measured alone ", measuredAlone), func(t *testing.T) {
			host := newHost(t)
			guard := guardOf(t, host)
			both := []*testBed{
				start(t, compute, config{Guard: guard}, staged(host, 0)),
				start(t, compute, config{Guard: guard}, staged(host, 1), staged(host, 2)),
			}
			if measuredAlone {
				runAll(t, both[0], items(1000))
				runAll(t, both[1], items(1000))
			}
			began := time.Now()
			var all sync.WaitGroup
			for _, b := range both {
				all.Go(func() {
					if _, err := b.Map(t.Context(), items(30_000)); err != nil {
						t.Error(err)
					}
				})
			}
			all.Wait()
			if measuredAlone {
				within(t, "time, where one after the other takes 56 s", time.Since(began), 45*time.Second, 58*time.Second)
			}
		})
	}

	simulate(t, "a neighbor that grows makes batches shrink", func(t *testing.T) {
		host := newHost(t)
		b := start(t, compute, config{}, staged(host, 0))
		wait := background(func() error { _, err := b.Map(t.Context(), items(50_000)); return err })
		for used := uint64(0); used <= 12*gpufake.GiB; used += 128 * gpufake.MiB {
			host.SetNeighbor(used)
			time.Sleep(100 * time.Millisecond)
		}
		time.Sleep(3 * time.Second)
		within(t, "batch beside it", b.Stats().Devices[0].Limit, 20, 25)
		host.SetNeighbor(0)
		must(t, wait())
		within(t, "batch after it", b.Stats().Devices[0].Limit, 115, 121)
	})

	for stay, ok := range map[time.Duration]bool{time.Minute: true, time.Hour: false} {
		simulate(t, "a full host pauses the job for "+stay.String(), func(t *testing.T) {
			host := newHost(t)
			gpu := gpufake.New(gpufake.Config{Host: host, Launch: time.Millisecond, TimePerUnit: time.Millisecond})
			b, p := start(t, compute, config{}, gpu), newTape(t, items(20_000))
			wait := background(func() error { return b.Run(t.Context(), p.job()) })
			time.Sleep(time.Second)
			host.SetNeighbor(16*gpufake.GiB - 50*gpufake.MiB)
			defer time.AfterFunc(stay, func() { host.SetNeighbor(0) }).Stop()
			time.Sleep(2 * time.Second)
			before := p.position()
			time.Sleep(50 * time.Second)
			within(t, "position", p.position(), before, before)
			if err := wait(); ok {
				must(t, err)
			} else if wantText(t, err, "no room came in 5m0s", "16"); batcher.Classify(err) != batcher.HostOOM {
				t.Errorf("the kind of %q is not HostOOM", err)
			}
		})
	}

	simulate(t, "an item that the host could never hold is named", func(t *testing.T) {
		all := items(100_000)
		all[90_000].size = 500
		_, err := start(t, compute, config{Size: sizeOf, Padded: true}, staged(newHost(t), 0)).Map(t.Context(), all)
		wantItem(t, err, 90_000)
		wantText(t, err, "size 500", "host RAM")
	})

	simulate(t, "a Sink that is charged for a batch beside it soon recovers", func(t *testing.T) {
		p, calls, began := newTape(t, items(20_000)), 0, time.Now()
		j := p.job()
		j.Sink = func(ctx context.Context, results []result) error {
			calls++
			if calls == 1 { // the batches grow to their limit meanwhile
				time.Sleep(time.Second)
			}
			time.Sleep(5 * time.Millisecond)
			return p.sink(ctx, results)
		}
		must(t, start(t, compute, config{}, staged(newHost(t), 0)).Run(t.Context(), j))
		within(t, "calls", calls, 100, 500)
		within(t, "time", time.Since(began), 18*time.Second, 22*time.Second)
	})

	simulate(t, "batches that take next to none of it are sampled less", func(t *testing.T) {
		readings := func(bytesPerUnit uint64) int64 {
			cfg, host := hungry(), newHost(t)
			cfg.Host, cfg.HostBytesPerUnit = host, bytesPerUnit
			var count atomic.Int64
			guard := guardOf(t, probeFunc(func() (memguard.Usage, error) { count.Add(1); return host.Usage() }))
			_, err := start(t, compute, config{Guard: guard, MaxBatch: 10}, gpufake.New(cfg)).Map(t.Context(), items(5000))
			must(t, err)
			return count.Load()
		}
		within(t, "readings", readings(gpufake.MiB), 500, readings(32*gpufake.MiB)/2)
	})

	for name, probe := range map[string]func(stuck <-chan struct{}) error{
		"fails": func(<-chan struct{}) error { return errors.New("no such file") },
		"hangs": func(stuck <-chan struct{}) error { <-stuck; return errDown },
	} {
		simulate(t, "a reading that "+name+" does not stop the work", func(t *testing.T) {
			stuck := make(chan struct{})
			defer close(stuck)
			guard := guardOf(t, probeFunc(func() (memguard.Usage, error) { return memguard.Usage{}, probe(stuck) }))
			b := start(t, compute, config{Guard: guard}, gpufake.New(hungry()))
			within(t, "time", runAll(t, b, items(50_000)), 10*time.Second, 12*time.Second)
		})
	}
}

// heavy is an item, or a result, that holds host RAM until it is released.
type heavy struct {
	size    int
	release func()
}

func TestHeldItemsStayInsideHostRAM(t *testing.T) {
	for _, c := range []struct {
		name       string
		in, out    uint64
		sized      bool
		sinkPerOne time.Duration
	}{
		{name: "large items", in: 50 * gpufake.MiB},
		{name: "large items, grouped", in: 50 * gpufake.MiB, sized: true},
		{name: "large results and a slow sink", out: 50 * gpufake.MiB, sinkPerOne: 50 * time.Millisecond},
		{name: "large results, grouped", out: 50 * gpufake.MiB, sized: true},
	} {
		simulate(t, c.name, func(t *testing.T) {
			host, sizes, delivered := newHost(t), mixed(5000, 10), 0
			gpu := gpufake.New(gpufake.Config{Host: host, Launch: 100 * time.Millisecond, TimePerUnit: 10 * time.Microsecond})
			cfg := batcher.Config[heavy]{Devices: []gpuinfo.Device{gpu}, Guard: guardOf(t, host)}
			if c.sized {
				cfg.Size = func(h heavy) int { return h.size }
			}
			b, err := batcher.New(func(_ context.Context, _ gpuinfo.Device, batch []heavy) ([]heavy, error) {
				out := make([]heavy, len(batch))
				for i := range out {
					out[i].release = host.Hold(c.out)
				}
				return out, gpu.Run(len(batch))
			}, cfg)
			must(t, err)
			defer b.Close()
			must(t, b.Run(t.Context(), batcher.Job[heavy, heavy]{
				Source: func(context.Context, batcher.Position) iter.Seq2[heavy, error] {
					return func(yield func(heavy, error) bool) {
						for _, it := range sizes {
							if !yield(heavy{it.size, host.Hold(c.in)}, nil) {
								return
							}
						}
					}
				},
				Sink: func(_ context.Context, results []batcher.Result[heavy, heavy]) error {
					time.Sleep(time.Duration(len(results)) * c.sinkPerOne)
					for _, r := range results {
						r.In.release()
						r.Out.release()
					}
					delivered += len(results)
					return nil
				},
			}))
			within(t, "delivered", delivered, len(sizes), len(sizes))
			within(t, "mean batch", len(sizes)/gpu.Counts().Batches, 10, 330)
		})
	}
}
