package batcher

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/batchguard/batchguard/internal/hostplan"
	"github.com/batchguard/batchguard/internal/sched"
)

// deliverer hands a job's results to its Sink, as many at once as the host has
// room for, and makes the checkpoints between its calls.
type deliverer[In, Out any] struct {
	*stream[In, Out]
	journal *journal[In, Out]

	runner     *hostplan.Runner
	claim      hostplan.Claim
	watch      sched.Watch
	measuredAt time.Time
	shortSince time.Time // since when Sink has had no room; zero if it has
	buffer     []Result[In, Out]
}

// deliver returns when the job is done, or no more results can come.
func (s *stream[In, Out]) deliver(ctx context.Context, j *journal[In, Out]) ending {
	m := s.model
	d := &deliverer[In, Out]{stream: s, journal: j, runner: m.host.ledger.NewCost(m.hostShare).NewSink()}
	defer m.host.update(func() {
		d.claim.Abandon()
		d.runner.Withdraw()
	})
	for {
		results, retry, end := d.next(ctx)
		if len(results) > 0 {
			if err := d.sink(ctx, results); err != nil {
				return ending{unsaved, fmt.Errorf("batcher: Sink: %w", err)}
			}
		}
		if end.how != going {
			return end
		}
		due, err := j.commitIfDue(ctx)
		if err != nil {
			return ending{unsaved, err}
		}
		if len(results) == 0 {
			if due.IsZero() || !retry.IsZero() && retry.Before(due) {
				due = retry
			}
			sleep(s.toSink, due)
		}
	}
}

// next returns the results for the next call of Sink, or else when to ask again
// at the latest. If no more will follow, end is how the job has ended.
func (d *deliverer[In, Out]) next(ctx context.Context) (results []Result[In, Out], retry time.Time, end ending) {
	m := d.model
	if !d.isMap && (d.watch == sched.Closely || !d.shortSince.IsZero()) {
		m.host.tidy(!d.shortSince.IsZero())
	}
	m.pool.update(func() {
		if d.abandoned {
			end = ending{unsaved, errOutlived}
			return
		}
		if n := d.deliverable(); n > 0 {
			m.host.update(func() { results, retry, end = d.admit(ctx, min(n, maxBatch)) })
			d.sinking, d.stalled = len(results) > 0, !d.shortSince.IsZero()
			d.queue.Delivering(!d.stalled)
			return
		}
		m.host.update(d.runner.Withdraw)
		switch {
		case d.sealed && d.delivered == d.queued && d.endErr == nil:
			end = ending{how: complete}
		case d.sealed && d.delivered == d.queued:
			end = ending{failed, d.endErr}
		case !d.stopped.Load() || d.busy():
		case d.failure != nil:
			end = ending{failed, d.failure}
		default:
			end = ending{how: stopped}
		}
	})
	return results, retry, end
}

// admit takes as many of the n deliverable results as the host has room for, and
// claims that room. It runs under the pool's lock and the host's.
func (d *deliverer[In, Out]) admit(ctx context.Context, n int) (results []Result[In, Out], retry time.Time, end ending) {
	if d.isMap {
		results, _, end = d.take(n, hostplan.Unlimited)
		d.stock.Drop()
		return results, retry, end
	}
	m, now := d.model, time.Now()
	first := d.ring.slots[d.ring.at(d.indexOf(0))].size
	limit, answer := d.runner.Limit(1, first, d.stock, now)
	if answer == hostplan.Go || answer == hostplan.Wait {
		d.shortSince = time.Time{}
	} else if d.shortSince.IsZero() {
		d.shortSince = now
	} else if waited := now.Sub(d.shortSince); waited >= m.settings.Patience || ctx.Err() != nil {
		return nil, retry, ending{failed, sched.NoRoomCame(sched.Shortage(&m.host.ledger, "Sink", d.runner.Need(first)), m.settings.Patience)}
	}
	if answer != hostplan.Go {
		m.host.notify(d.toSink)
		return nil, now.Add(hostPoll), end
	}
	results, units, end := d.take(n, limit)
	if len(results) == 0 {
		return nil, retry, end
	}
	d.watch = sched.Unwatched
	switch {
	case d.runner.Tight(1, units) || d.runner.Novel(1, units):
		d.watch, d.measuredAt = sched.Closely, now
	case d.stock.Heavy() || now.Sub(d.measuredAt) > hostPoll,
		len(results) < n || !d.runner.Slight(1, units): // an estimate that holds work back has to be checked
		d.watch, d.measuredAt = sched.Loosely, now
	}
	d.runner.Begin(&d.claim, hostplan.Call{Size: 1, Units: units, Items: len(results), Stock: d.stock}, now)
	return results, retry, end
}

// indexOf is the index of the deliverable result at this place.
func (d *deliverer[In, Out]) indexOf(place int) int {
	if !d.spec.Unordered {
		return d.taken + place
	}
	if canary, kept := d.canary(); kept && d.ready[place] == canary {
		last := len(d.ready) - 1
		d.ready[place], d.ready[last] = d.ready[last], canary
	}
	return d.ready[place]
}

// take removes up to n deliverable results, of up to limit units but at least one.
// It stops before a bad item that is one too many, which then ends the job.
func (d *deliverer[In, Out]) take(n int, limit int64) (results []Result[In, Out], units int64, end ending) {
	from, count := d.ring.at(d.taken), 0
	if !d.spec.Unordered {
		n = min(n, len(d.ring.results)-from)
	}
	for d.buffer = d.buffer[:0]; count < n; count++ {
		at := d.ring.at(d.indexOf(count))
		r, slot := &d.ring.results[at], &d.ring.slots[at]
		if count > 0 && units+slot.size > limit {
			break
		}
		if r.Err != nil {
			if d.spec.MaxFailures >= 0 && d.failures >= d.spec.MaxFailures {
				end = ending{failed, &ItemError{r.Index, r.Err}}
				break
			}
			d.failures++
		}
		units += slot.size
		if d.spec.Unordered {
			d.buffer, *r, slot.state = append(d.buffer, *r), Result[In, Out]{}, taken
		}
	}
	if !d.spec.Unordered {
		d.taken += count
		return d.ring.results[from : from+count : from+count], units, end
	}
	d.ready = slices.Delete(d.ready, 0, count)
	for d.taken < d.queued && d.ring.slots[d.ring.at(d.taken)].state == taken {
		d.taken++
	}
	return d.buffer[:count:count], units, end
}

func (d *deliverer[In, Out]) sink(ctx context.Context, results []Result[In, Out]) error {
	meter := d.model.host.startMeter(ctx, &d.claim, d.watch, 0, nil, sched.DeviceReading{})
	defer meter.halt() // if Sink ends the goroutine
	var key string
	err := safely(func() error {
		if d.spec.Key != nil {
			key = d.spec.Key(results[len(results)-1].In)
		}
		return d.spec.Sink(ctx, results)
	})
	if err != nil {
		return err
	}
	clear(results)
	meter.end(false, false)
	d.journal.key, d.journal.dirty = key, true
	d.model.pool.update(func() {
		d.delivered, d.freed, d.sinking = d.delivered+len(results), d.taken, false
		d.moved()
	})
	return nil
}
