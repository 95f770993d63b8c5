package batcher

import (
	"context"
	"sync"
	"time"
)

// This file holds the package's locks, which are taken in this order:
//
//	a pool's   its scheduler, and the state of its models, jobs, calls and workers
//	a host's   its ledger; several in the order of their numbers
//	an inbox's the calls that have not reached the pool
//
// None is held across the user's code, a driver's or a wait.

type poolLock struct {
	mu       sync.Mutex
	changed  sync.Cond
	awaiting int
	after    []func() // to run once mu is released
}

// update runs f under the pool's lock, and then does all that the scheduler has decided.
func (p *Pool) update(f func()) {
	p.lock.mu.Lock()
	f()
	p.applyEffects()
	if p.sched.Changed() {
		p.wakeWorkers()
	}
	p.setAlarm()
	if p.lock.awaiting > 0 {
		p.lock.changed.Broadcast()
	}
	after := p.lock.after
	if after != nil {
		p.lock.after = nil
	}
	p.lock.mu.Unlock()
	for _, f := range after {
		f()
	}
}

// later runs f once the pool's lock, which the caller holds, is released.
func (p *Pool) later(f func()) { p.lock.after = append(p.lock.after, f) }

// await waits until done, which runs under the pool's lock, is true or ctx ends, and says which.
func (p *Pool) await(ctx context.Context, done func() bool) bool {
	defer context.AfterFunc(ctx, func() { p.update(func() {}) })()
	l := &p.lock
	l.mu.Lock()
	defer l.mu.Unlock()
	l.changed.L = &l.mu
	l.awaiting++
	defer func() { l.awaiting-- }()
	for !done() {
		if ctx.Err() != nil {
			return false
		}
		l.changed.Wait()
	}
	return true
}

type hostLock struct {
	mu      sync.Mutex
	waiters map[chan<- struct{}]struct{}
}

// update runs f under the host's lock, and wakes those who wait if it frees RAM.
func (h *host) update(f func()) { updateHosts([]*host{h}, f) }

func updateHosts(hosts []*host, f func()) {
	for _, h := range hosts {
		h.lock.mu.Lock()
	}
	f()
	for _, h := range hosts {
		if h.ledger.Freed() && len(h.lock.waiters) > 0 {
			for wake := range h.lock.waiters {
				signal(wake)
			}
			clear(h.lock.waiters)
		}
		h.lock.mu.Unlock()
	}
}

// notify signals wake once RAM is freed. The caller holds the host's lock.
func (h *host) notify(wake chan<- struct{}) {
	if h.lock.waiters == nil {
		h.lock.waiters = map[chan<- struct{}]struct{}{}
	}
	h.lock.waiters[wake] = struct{}{}
}

// inbox lets calls arrive without the pool's lock, which a worker holds while it
// plans. It is open only while some worker is sure to come by, so a call that
// gets in need wake nobody.
type inbox[T any] struct {
	mu      sync.Mutex
	room    int // items that may still enter
	arrived []T
	spare   []T // the slice before, kept for reuse
}

// enter admits a call of this many items, if there is room.
func (b *inbox[T]) enter(call T, items int) bool {
	b.mu.Lock()
	entered := items <= b.room
	if entered {
		b.room -= items
		b.arrived = append(b.arrived, call)
	}
	b.mu.Unlock()
	return entered
}

// open makes room for this many items in an inbox that was shut.
func (b *inbox[T]) open(room int) {
	b.mu.Lock()
	b.room = room
	b.mu.Unlock()
}

// drain hands over the calls in the order of their arrival. With shut, no more
// get in. It runs under the pool's lock.
func (b *inbox[T]) drain(shut bool, take func([]T)) {
	b.mu.Lock()
	calls := b.arrived
	b.arrived = b.spare
	if shut {
		b.room = 0
	}
	b.mu.Unlock()
	take(calls)
	clear(calls)
	b.spare = calls[:0]
}

// signal wakes the goroutine that waits on c, a channel with a buffer of one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// sleep waits for a signal, or until a time if that is not zero.
func sleep(wake <-chan struct{}, until time.Time) {
	if until.IsZero() {
		<-wake
		return
	}
	timer := time.NewTimer(time.Until(until))
	defer timer.Stop()
	select {
	case <-wake:
	case <-timer.C:
	}
}
