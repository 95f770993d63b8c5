package sched

import (
	"slices"
	"time"

	"github.com/batchguard/batchguard/internal/hostplan"
	"github.com/batchguard/batchguard/internal/sizing"
)

const (
	// maxStrikes is how many items in a row may fail on a device, and then work
	// on another, before the device is at fault.
	maxStrikes = 3
	// maxLosses is how often in a row a lost device is set up again at once.
	maxLosses = 3
	// A device that is out is tried again after a time that doubles between
	// these. The last device of a model waits at most lastDeviceRetry.
	firstRetry, lastRetry, lastDeviceRetry = 10 * time.Second, 10 * time.Minute, 30 * time.Second

	// Readings serve for this long, or only for Fresh where batches are watched closely.
	readingLasts = 50 * time.Millisecond
	// Fresh is the age up to which a reading counts as taken now.
	Fresh = time.Millisecond
)

// Lane is one model on one device: its learned size and its health.
type Lane struct {
	Model *Model
	Sizer *sizing.Controller
	Tally Tally

	device    *device
	slots     int // batches at once
	runner    *hostplan.Runner
	takesJobs bool

	state     laneState
	inChore   bool
	reclaim   bool      // its AfterOOM is wanted
	err       error     // why it is not up
	retryAt   time.Time // when it is next set up; zero: never
	running   int
	hung      int
	restUntil time.Time

	// What has gone wrong since its last success.
	failing, strikes, losses, outs int
	lastGood                       int64     // the number of its latest batch that succeeded
	lastEnded                      time.Time // and when that was
	fitted                         int64     // the largest item that has run
	tooBig                         int64     // the smallest that only another device could run
	tooBigUntil                    time.Time // a neighbor may have been the cause
	reclaims                       int       // the steps taken to get our own memory back
	reclaimedAt                    time.Time

	sizeSuspicion sizeSuspicion
	quota         quota
	pace          pace
	lengths       []int // of AllowedBatches, those that have run

	memory     DeviceReading
	readAt     time.Time
	justRead   bool
	measuredAt time.Time
	measured   int64 // the number of that batch
	watchful   bool  // its batches are measured closely
	waits      bool  // for host RAM, in this turn
	short      bool  // no room was found since its last reading
}

type laneState int

const (
	starting laneState = iota // its first Setup has not ended
	up
	reviving // it is being set up again
	out
	closed
)

// DeviceReading is what a driver says. The zero value is "unknown".
type DeviceReading struct {
	Total, Used, Free uint64
	Fault             error
}

// Index is the place of the lane's device.
func (l *Lane) Index() int { return l.device.index }

// stuck says that every thread which it could use is in a batch that was given up.
func (l *Lane) stuck() bool { return l.hung >= l.slots || l.device.hung >= l.device.threads }

func (l *Lane) working() bool { return l.state == up && !l.stuck() }

// free says whether the lane can start a batch now.
func (l *Lane) free(t *turn) bool {
	return l.state == up && !l.inChore && l.running < l.slots && t.reached(l.restUntil)
}

// rest starts no batch before this time.
func (l *Lane) rest(until time.Time) {
	if until.After(l.restUntil) {
		l.restUntil = until
	}
}

// chore makes it the turn's task to set the lane up or down, if that is due.
func (l *Lane) chore(t *turn) bool {
	if l.inChore || l.running > 0 || l.state == closed {
		return false
	}
	switch {
	case l.Model.retired:
		t.Kind = TearDown
	case l.state == starting, l.state == reviving:
		t.Kind = SetUp
	case l.state == out && !l.retryAt.IsZero() && t.reached(l.retryAt):
		t.Kind, l.state = SetUp, reviving
	case l.reclaim:
		t.Kind = Reclaim
	default:
		return false
	}
	t.Lane, l.inChore, l.reclaim = l, true, false
	return true
}

// SetUp reports the end of the task SetUp, and a reading from after it.
func (l *Lane) SetUp(err error, r DeviceReading, now time.Time) {
	m, first := l.Model, l.state == starting
	l.inChore = false
	switch {
	case err != nil:
		l.takeOut(explain(err, "Config.Setup"), !first, now)
	case r.Fault != nil && !first && m.working > 0:
		l.takeOut(r.Fault, true, now)
	default:
		l.memory, l.readAt, l.lengths = r, time.Time{}, nil
		l.state, l.err, l.strikes = up, nil, min(l.outs, 1)*(maxStrikes-1) // one more puts it out again
		if !first {
			m.sched.emit(Effect{Kind: DeviceChanged, Lane: l})
		}
		m.sched.review(now)
	}
}

// Reclaimed reports the end of the task Reclaim.
func (l *Lane) Reclaimed() {
	l.inChore, l.Model.sched.changed = false, true
	for _, m := range l.Model.sched.models {
		m.lanes[l.Index()].readAt = time.Time{}
	}
}

// TornDown reports the end of the task TearDown. The model leaves with its last lane.
func (l *Lane) TornDown(now time.Time) {
	m, s := l.Model, l.Model.sched
	l.state = closed
	if !slices.ContainsFunc(m.lanes, func(l *Lane) bool { return l.state != closed }) {
		s.models = slices.DeleteFunc(s.models, func(other *Model) bool { return other == m })
	}
	s.review(now)
}

// Read reports the end of the task Read. r is nil if the driver was not asked.
func (l *Lane) Read(r *DeviceReading, now time.Time) {
	l.readAt, l.justRead, l.short = now, true, false
	if r == nil {
		return
	}
	l.memory = *r
	if r.Fault != nil {
		l.takeOutIfOthersWork(explain(r.Fault, "it is unhealthy"), now)
	}
}

// stale says that the lane needs new readings before it plans a batch.
func (l *Lane) stale(now time.Time) bool {
	age := now.Sub(l.readAt)
	return !l.justRead && (age > readingLasts || l.watchful && age > Fresh)
}

// ThreadEnded reports that a device's thread was replaced, so that all which
// Setup did on it is gone.
func (s *Scheduler) ThreadEnded(device int, cause error, now time.Time) {
	for _, m := range s.models {
		if l := m.lanes[device]; m.HasSetup && !l.device.Remote {
			l.reload(cause, now)
		}
	}
}

// lose answers a DeviceLost error. Only a new Setup, or time in the case of a
// server, can bring such a device back.
func (l *Lane) lose(err error, counts bool, now time.Time) {
	if l.state != up {
		return
	}
	if counts {
		l.losses++
	}
	if curable := l.Model.HasSetup || l.device.Remote; !curable || l.losses > maxLosses {
		l.takeOut(err, curable, now)
		return
	}
	l.reload(err, now)
}

// reload has the lane torn down and set up again at once.
func (l *Lane) reload(cause error, now time.Time) {
	if l.state == up {
		l.leave(reviving, cause, now, now)
	}
}

func (l *Lane) takeOut(err error, retry bool, now time.Time) {
	var at time.Time
	if retry {
		longest := lastRetry
		if !l.othersWork() {
			longest = lastDeviceRetry
		}
		at = now.Add(backoff(firstRetry, longest, l.outs))
		l.outs++
	}
	l.leave(out, err, at, now)
}

func (l *Lane) leave(state laneState, err error, retryAt, now time.Time) {
	l.state, l.err, l.retryAt = state, explain(err, "%s", l.device.Name), retryAt
	l.Model.lost = l.err
	l.Model.sched.emit(Effect{Kind: DeviceChanged, Lane: l, Err: err, RetryAt: retryAt})
	l.Model.sched.review(now)
}

func (l *Lane) othersWork() bool {
	return slices.ContainsFunc(l.Model.lanes, func(other *Lane) bool { return other != l && other.working() })
}

// takeOutIfOthersWork takes the device out for a fault that may pass, if others can go on.
func (l *Lane) takeOutIfOthersWork(err error, now time.Time) {
	if l.state == up && l.othersWork() {
		l.takeOut(err, true, now)
	}
}

// strike notes an item that failed here and worked on another device.
func (l *Lane) strike(p *part, now time.Time) {
	l.strikes++
	if size := p.items[0].Size; p.kind.shrinks() && l.Model.Sized && size > l.fitted {
		l.tooBig, l.tooBigUntil = size, now.Add(l.Model.Patience)
	}
	switch {
	case l.strikes < maxStrikes:
	case p.kind.shrinks(): // nothing fits, so a neighbor has it all
		l.rest(now.Add(backoff(firstRest, lastRest, l.strikes)))
	default:
		l.takeOutIfOthersWork(explain(p.err, "it keeps failing items that work elsewhere"), now)
	}
}

// takeBack takes the next step to free memory of our own on the device, before
// anyone waits for a neighbor: every model's AfterOOM, and if reload is set a new
// Setup of this model and then of the others. It reports whether it took one.
func (l *Lane) takeBack(cause error, reload bool, now time.Time) (stepped bool) {
	if now.Sub(l.reclaimedAt) > 2*l.Model.Patience {
		l.reclaims = 0
	}
	for !stepped && (l.reclaims == 0 || reload && l.reclaims < 3 && !l.device.Remote) {
		for _, m := range l.Model.sched.models {
			switch other := m.lanes[l.Index()]; {
			case other.state != up:
			case l.reclaims == 0 && other != l && m.HasAfterOOM: // its own ran after the batch
				other.reclaim, stepped = true, true
			case l.reclaims > 0 && m.HasSetup && other.Tally.Batches > 0 && (other == l) == (l.reclaims == 1):
				other.reload(explain(cause, "it is set up again to free its memory"), now)
				stepped = true
			}
		}
		l.reclaims, l.reclaimedAt = l.reclaims+1, now
	}
	return stepped
}

func backoff(first, last time.Duration, times int) time.Duration {
	return min(last, first<<min(times, 16))
}
