package app

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/batchguard/batchguard/batcher"
	"github.com/batchguard/batchguard/examples/internal/bytesize"
	"github.com/batchguard/batchguard/examples/internal/model"
	"github.com/batchguard/batchguard/gpuinfo"
)

// A visit is when a simulated neighbor holds part of -device-memory, and how much.
type visit struct {
	takes    bytesize.Bytes
	from, to time.Duration // since the first batch
}

func parseVisit(s string) (v visit, err error) {
	fields := strings.Split(s, ",")
	if len(fields) != 3 {
		return v, errors.New("write a size, when it comes and when it goes, like 3M,10s,20s")
	}
	if err := v.takes.Set(fields[0]); err != nil {
		return v, err
	}
	from, errFrom := time.ParseDuration(strings.TrimSpace(fields[1]))
	to, errTo := time.ParseDuration(strings.TrimSpace(fields[2]))
	switch {
	case errFrom != nil || errTo != nil || from < 0:
		return v, errors.New("write its times as durations from the start, like 10s or 1m30s")
	case to <= from:
		return v, errors.New("it must go later than it comes")
	}
	v.from, v.to = from, to
	return v, nil
}

// A sharedModel lowers the cap of a model's allocator during a visit. The batcher
// is not told: it meets the allocator's own errors, as on a device that gives no
// readings.
type sharedModel struct {
	*model.Model
	visit
	total   uint64 // the cap without the neighbor
	started time.Time
	held    atomic.Uint64 // by the neighbor, as of the latest batch
}

func shareModel(total bytesize.Bytes, v visit) *sharedModel {
	return &sharedModel{Model: &model.Model{MemoryLimit: uint64(total)}, visit: v, total: uint64(total)}
}

// room returns the cap as of the latest batch, and whether the neighbor was there.
func (m *sharedModel) room() (limit uint64, crowded bool) {
	if held := m.held.Load(); held > 0 {
		return max(1, m.total-held), true // 0 would be no cap
	}
	return m.total, false
}

// around returns fn with the neighbor coming and going between its batches.
func (m *sharedModel) around(fn batcher.Func[line, *model.Vector]) batcher.Func[line, *model.Vector] {
	if m.takes == 0 {
		return fn
	}
	return func(ctx context.Context, dev gpuinfo.Device, batch []line) ([]*model.Vector, error) {
		if err := m.follow(ctx, dev); err != nil {
			return nil, batcher.Mark(err, batcher.DeviceLost)
		}
		out, err := fn(ctx, dev, batch)
		if _, crowded := m.room(); crowded && batcher.Classify(err) == batcher.TooLarge {
			// The model takes its cap for final, but a full device is worth waiting out.
			err = batcher.Mark(err, batcher.DeviceOOM)
		}
		return out, err
	}
}

// follow sets the cap that is due. A model reads it when it is loaded.
func (m *sharedModel) follow(ctx context.Context, dev gpuinfo.Device) error {
	now := time.Now()
	if m.started.IsZero() {
		m.started = now
	}
	var held uint64
	if at := now.Sub(m.started); m.from <= at && at < m.to {
		held = uint64(m.takes)
	}
	if m.held.Swap(held) == held {
		return nil
	}
	m.MemoryLimit, _ = m.room()
	return errors.Join(m.Teardown(dev), m.Setup(ctx, dev))
}
