package cgroup

import (
	"cmp"
	"os"
	"syscall"
	"time"

	"github.com/batchguard/batchguard/memguard"
)

const (
	fastestPoll = 10 * time.Millisecond
	slowestPoll = 200 * time.Millisecond // how long a tree may outlive a part of it

	// fillRate is about how many bytes of new pages a process can write in a second.
	fillRate = 6 << 30
)

// A watchdog does for one command what the kernel does not.
type watchdog struct {
	in    enclosure
	limit uint64
	host  *memguard.Guard
	guard *memguard.Guard // of what must not run out: host, or its machine alone

	// armed is set once there has been room outside. A host that was critical
	// before the command started is not the command's doing.
	armed  bool
	killed *OOMError // why the watchdog killed, if it did

	freeSpare func() // see holdSpare
}

func newWatchdog(in enclosure, s Supervisor) (*watchdog, error) {
	w := &watchdog{in: in, limit: s.Limits.Max, host: memguard.Shared(), freeSpare: func() {}}
	w.guard = w.host
	if !s.WatchdogOnly { // at an enclosing cgroup's limit, the kernel acts by itself
		var err error
		if w.guard, err = memguard.New(memguard.Config{Probe: machine{w.host}}); err != nil {
			return nil, also(err, w.host.Close())
		}
	}
	w.armed = w.guard.Level() != memguard.Critical
	return w, nil
}

func (w *watchdog) close() {
	w.freeSpare()
	_ = w.guard.Close()
	_ = w.host.Close()
}

// machine is a probe of the machine alone.
type machine struct{ host *memguard.Guard }

func (m machine) Usage() (memguard.Usage, error) {
	room, err := m.host.Room()
	return room.Machine, err
}

// watch returns the result of the command's Wait.
func (w *watchdog) watch(p *os.Process, exited <-chan error, signals <-chan os.Signal) error {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case err := <-exited:
			return err
		case sig := <-signals:
			relay(sig, p)
		case <-timer.C:
			began := time.Now()
			headroom, stop := w.check()
			if stop || reaped(p) {
				w.freeSpare()
				_ = p.Kill()    // at once, before the command can take what was freed
				_ = w.in.kill() // Run kills once more, and reports that
				continue
			}
			// Poll before the headroom can be filled, on at most a fifth of a core.
			fill := time.Duration(min(float64(headroom)/fillRate, slowestPoll.Seconds()) * float64(time.Second))
			timer.Reset(max(fill, fastestPoll, min(4*time.Since(began), time.Second)))
		}
	}
}

// check returns the least headroom, inside or out, and whether the tree must die.
func (w *watchdog) check() (headroom uint64, stop bool) {
	m := w.in.measure()
	room, err := w.guard.Room()
	critical := err == nil && w.guard.Level() == memguard.Critical
	switch {
	case m.kills > 0:
		return 0, true // on v1 the kernel kills only one process
	case m.over, critical && w.armed:
		w.killed = &OOMError{Limit: w.limit, Peak: m.peak, Outside: !m.over, Watchdog: true}
		return 0, true
	case err != nil:
		return m.headroom, false
	}
	w.armed = !critical
	return min(m.headroom, room.Free), false
}

// verdict turns the result of Wait into an *OOMError, if memory was the cause.
func (w *watchdog) verdict(state *os.ProcessState, err error) error {
	if w.killed != nil {
		w.killed.Err = err
		return w.killed
	}
	if m := w.in.measure(); m.kills > 0 || m.killsBelow > 0 && diedOfSIGKILL(state) {
		return &OOMError{Limit: cmp.Or(m.reached, w.limit), Peak: m.peak, Outside: m.reached == 0, Err: err}
	}
	return err
}

func diedOfSIGKILL(state *os.ProcessState) bool {
	if state == nil {
		return false
	}
	status, ok := state.Sys().(syscall.WaitStatus)
	return ok && status.Signaled() && status.Signal() == syscall.SIGKILL
}
