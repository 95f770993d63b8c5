package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/batchguard/batchguard/batcher"
	"github.com/batchguard/batchguard/checkpoint"
	"github.com/batchguard/batchguard/examples/internal/model"
	"github.com/batchguard/batchguard/gpuinfo"
)

const jobName = "embed"

type (
	job    = batcher.Job[line, *model.Vector]
	result = batcher.Result[line, *model.Vector]
)

// embed runs the job. No batch size appears here or anywhere else.
func (p *program) embed(ctx context.Context, in input, store checkpoint.Store) (err error) {
	dev, whyCPU := gpuinfo.CPU(), "-cpu was given"
	if !p.cpu {
		dev, whyCPU = model.Device()
	}
	r := &report{console: p.console, in: in}
	r.begin(dev.Info(), whyCPU, p.until)

	guard, release, err := openGuard(uint64(p.hostMemory))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, release()) }()

	m := shareModel(p.deviceMemory, p.neighbor)
	hooks, picture := batcher.Hooks{Job: r.jobEvent}, &recorder{model: m}
	if p.plot != "" {
		hooks.Batch = picture.batch
	}
	b, err := batcher.New(m.around(batchFunc(m.Model)), batcher.Config[line]{
		Devices:  []gpuinfo.Device{dev},
		Guard:    guard,
		Setup:    m.Setup,
		Teardown: m.Teardown,
		Size:     func(l line) int { return model.Size(l.Value) },
		Padded:   true, // a batch takes memory for its length times its longest line
		Logger:   p.logger(),
		Hooks:    hooks,
	})
	if err != nil && whyCPU == "" {
		return fmt.Errorf("%w; -cpu does without the GPU", err)
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.Close()) }()
	picture.stats = b.Stats

	j := &job{Name: jobName, Source: in.Source, Key: in.Key, Total: in.lines}
	if store != nil {
		j.Checkpoint = checkpoint.Config{Store: store, Name: jobName, Fingerprint: in.Fingerprint(), Logger: p.logger()}
	}
	if p.restart {
		if err := checkpoint.Reset(ctx, store, jobName); err != nil {
			return err
		}
	}
	finish, err := p.attachOutput(ctx, j, r.encode)
	if err != nil {
		return err
	}

	stop := p.console.watch(func() string { return r.progress(b.Stats()) })
	err = b.Run(ctx, *j)
	stop()
	err = finish(err)
	r.end(b.Stats())
	if p.plot != "" {
		return p.writePlot(picture, in, err)
	}
	return err
}

// batchFunc is the one function that a batcher needs: run this batch on this device.
// Tens of thousands of results wait for their turn, so they are pointers.
func batchFunc(m *model.Model) batcher.Func[line, *model.Vector] {
	return func(ctx context.Context, dev gpuinfo.Device, batch []line) ([]*model.Vector, error) {
		texts := make([]string, len(batch))
		for i, l := range batch {
			texts[i] = l.Value
		}
		vectors, err := m.Embed(ctx, dev, texts)
		outs := make([]*model.Vector, len(vectors))
		for i := range vectors {
			outs[i] = &vectors[i]
		}
		return outs, err
	}
}

// logger always tells of trouble, such as a wait for memory or a failing store.
func (p *program) logger() *slog.Logger {
	level := slog.LevelWarn
	if p.verbose {
		level = slog.LevelDebug
	}
	return slog.New(slog.NewTextHandler(p.console, &slog.HandlerOptions{Level: level}))
}
