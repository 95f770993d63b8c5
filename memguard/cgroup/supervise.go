package cgroup

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"
)

// Supervise runs cmd under limits that the kernel enforces, and waits for it.
// It is short for Supervisor{Limits: limits}.Run(cmd); see [Supervisor.Run].
func Supervise(cmd *exec.Cmd, limits Limits) error {
	return Supervisor{Limits: limits}.Run(cmd)
}

// A Supervisor runs commands under a memory limit.
type Supervisor struct {
	Limits Limits

	// WatchdogOnly makes no cgroup, and so works without privilege and on any
	// system. The supervisor polls the memory of the command and its
	// descendants, and kills them once it is over the limit. A command that
	// allocates fast overshoots first.
	WatchdogOnly bool

	// KeepSignals leaves this process's signals alone. Otherwise, while the
	// command runs, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1 and SIGUSR2 are
	// passed on to it, and do not end this process.
	KeepSignals bool

	// KillFirst makes the command the kernel's first choice when memory runs
	// out around it, so that the supervisor lives. The supervisor also holds
	// 2 MiB to live on while the command is torn down, which it frees at the first
	// kill or call of cmd.Cancel. It matters only on Linux.
	KillFirst bool
}

// Run starts cmd under the limits and waits for it. To cancel, make cmd with
// [exec.CommandContext].
//
// The command's process tree dies together: when any part of it is killed for
// memory, when the command itself ends, and when the machine is about to run
// out of memory, which a cgroup alone cannot prevent. By the time Run returns,
// no process or group is left, unless the error says so. If the supervisor is
// killed on Linux, so is the command, and the rest of its group is swept by the
// next Run or [Confine] there.
//
// The error is an [*OOMError] after a kill for memory, and otherwise that of
// [exec.Cmd.Run]. If it wraps [ErrUnavailable], cmd has not been touched, and
// can be run again with WatchdogOnly.
func (s Supervisor) Run(cmd *exec.Cmd) (err error) {
	if cmd == nil {
		return errors.New("cgroup: the command is nil")
	}
	if err := s.Limits.check(); err != nil {
		return err
	}
	signals := make(chan os.Signal, len(relayed))
	if !s.KeepSignals {
		catch(signals)
		defer signal.Stop(signals)
	}
	open := newJob
	if s.WatchdogOnly {
		open = newTree
	}
	in, err := open(s.Limits)
	if err != nil {
		return err
	}
	defer func() { err = also(err, in.close()) }()

	dog, err := newWatchdog(in, s)
	if err != nil {
		return err
	}
	defer dog.close()
	if s.KillFirst {
		dog.freeSpare = holdSpare()
		if cancel := cmd.Cancel; cancel != nil {
			cmd.Cancel = func() error { dog.freeSpare(); return cancel() }
		}
	}
	exited, err := launch(in, cmd)
	if err != nil {
		return err
	}
	if s.KillFirst {
		killFirst(cmd.Process.Pid)
	}
	err = dog.watch(cmd.Process, exited, signals)
	leftover := in.kill()
	return also(dog.verdict(cmd.ProcessState, err), leftover)
}

// An enclosure holds a command and its descendants.
type enclosure interface {
	// start is called on a thread that outlives the command.
	start(*exec.Cmd) error
	measure() measurement
	// kill kills all inside, and waits until they are gone.
	kill() error
	close() error
}

type measurement struct {
	peak       uint64
	headroom   uint64 // how much more may be used before the watchdog has to act
	over       bool   // past a limit that only the watchdog enforces
	kills      uint64 // by the kernel, for memory
	killsBelow uint64 // the same, in nested groups too: the command may have meant those
	reached    uint64 // the limit for which the kernel acted; 0: one outside
}

// launch starts cmd, and returns a channel for the result of its Wait.
func launch(in enclosure, cmd *exec.Cmd) (exited <-chan error, err error) {
	results := make(chan error)
	go func() {
		// Both tracing and the signal for a parent's death belong to a thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := in.start(cmd)
		if results <- err; err == nil {
			results <- cmd.Wait()
		}
	}()
	return results, <-results
}

// catch leaves ignored signals ignored, so that under nohup the command is too.
func catch(signals chan<- os.Signal) {
	for _, sig := range relayed {
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
}

// reaped reports whether Wait has collected p. It may still be waiting for
// descendants to close the command's output.
func reaped(p *os.Process) bool {
	err := p.Signal(syscall.Signal(0))
	return errors.Is(err, os.ErrProcessDone) || errors.Is(err, syscall.EINVAL) // the latter on Windows
}

// also joins two errors, but leaves a lone one as it is, for callers that
// assert its type.
func also(err, other error) error {
	if other == nil {
		return err
	}
	return errors.Join(err, other)
}

// patience is how long the kernel may take to end processes and free their
// group. Tearing down hundreds of gigabytes takes tens of seconds.
const patience = time.Minute

// patiently calls done until it reports true, and returns false if it never does.
func patiently(done func() bool) bool {
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
