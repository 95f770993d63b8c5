package app

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/batchguard/batchguard/batcher"
	"github.com/batchguard/batchguard/examples/internal/bytesize"
	"github.com/batchguard/batchguard/examples/internal/model"
	"github.com/batchguard/batchguard/gpuinfo"
)

// A report tells the user how one run goes.
type report struct {
	console *console
	in      input

	started          time.Time // zero until the job has begun
	from, to         int       // lines done before this run, and by its end
	complete         bool
	blank, truncated int
	record           []byte
}

func (r *report) begin(dev gpuinfo.Info, whyCPU string, until time.Time) {
	where := dev.String()
	if whyCPU != "" {
		where = "the CPU (" + whyCPU + ")"
	}
	r.console.say("Embedding %s on %s.", r.in.name, where)
	if !until.IsZero() {
		r.console.say("Stopping at %s, if not done by then.", until.Format("15:04:05 on Mon 2 Jan"))
	}
}

func (r *report) jobEvent(e batcher.JobEvent) {
	if e.Ended {
		r.to, r.complete = e.Index, e.Err == nil
		return
	}
	r.started, r.from = time.Now(), e.Index
	switch {
	case e.Crashed:
		r.console.say("The last run was cut off. Going on from its checkpoint, with %s done.", count(e.Index, "line"))
	case e.Index > 0:
		r.console.say("Going on from the checkpoint, with %s done.", count(e.Index, "line"))
	}
}

// encode writes the record of a line, and counts the lines worth a mention.
func (r *report) encode(w io.Writer, res result) error {
	if strings.TrimSpace(res.In.Value) == "" {
		r.blank++
		return nil
	}
	if model.Truncated(res.In.Value) {
		r.truncated++
	}
	r.record = appendRecord(r.record[:0], res.In, res.Out)
	_, err := w.Write(r.record)
	return err
}

// progress returns the status line. It counts lines as they are computed: the
// sink gets them later, a window at a time.
func (r *report) progress(s batcher.Stats) string {
	if len(s.Jobs) == 0 {
		return ""
	}
	j := s.Jobs[0]
	done, total := j.Resumed+j.Computed, cmp.Or(j.Total, r.in.total())
	status := count(done, "line")
	if total > 0 {
		status = fmt.Sprintf("%3d%%  %s", min(100, 100*done/total), status)
	}
	status += fmt.Sprintf("  %s/s", grouped(int(j.Rate)))
	if total > done && j.Rate > 0 {
		status += fmt.Sprintf("  ETA %v", time.Duration(float64(total-done)/j.Rate+1)*time.Second)
	}
	if d := s.Devices[0]; d.Batch > 0 {
		status += fmt.Sprintf("  batch %s (%s)", grouped(d.Batch), strings.ReplaceAll(string(d.Reason), "_", " "))
	}
	return status
}

// end says what the run did, and what the batcher learned and why.
func (r *report) end(s batcher.Stats) {
	d, say := s.Devices[0], r.console.say
	if r.started.IsZero() {
		return
	}
	lines, took := r.to-r.from, time.Since(r.started)
	switch {
	case r.complete && r.to == 0:
		say("The input is empty.")
		return
	case r.complete && lines == 0:
		say("Nothing was left to do.")
		return
	}
	say("Did %s in %v, %s a second.", count(lines, "line"), took.Round(time.Millisecond), grouped(int(float64(lines)/took.Seconds())))
	if r.blank > 0 {
		say("  Blank:   %s, with no output", count(r.blank, "line"))
	}
	if r.truncated > 0 {
		say("  Long:    %s, of which the model read the first %s", count(r.truncated, "line"), count(model.MaxTokens, "character"))
	}
	if d.Batches == 0 {
		return
	}
	say("  Batches: %s, of %s on average; at the end, up to %s",
		grouped(d.Batches), count(d.Items/d.Batches, "line"), count(int(d.Limit), "character"))
	say("  Why:     %s", d.Reason.Explain())
	if d.UnitsPerSecond > 0 {
		say("  Time:    %v a batch, then %s a second", d.Launch.Round(time.Microsecond), count(int(d.UnitsPerSecond), "character"))
	}
	r.sayMemory(d)
}

func (r *report) sayMemory(d batcher.DeviceStats) {
	say := r.console.say
	if n := d.Failures[batcher.DeviceOOM] + d.Failures[batcher.HostOOM] + d.Failures[batcher.TooLarge]; n > 0 {
		say("  Memory:  ran out %s", count(n, "time"))
	} else {
		say("  Memory:  never ran out")
	}
	if d.Wall > 0 {
		say("  Wall:    a batch of %s is too much", count(int(d.Wall), "character"))
	}
	if d.DeviceBytesPerUnit >= 1 {
		say("  VRAM:    it allows %v for each character of a batch", bytesize.Bytes(d.DeviceBytesPerUnit))
	}
	if d.HostBytesPerUnit >= 1 {
		say("  RAM:     it allows %v for each character of a batch", bytesize.Bytes(d.HostBytesPerUnit))
	}
}

// count writes "1 line" or "1,024 lines".
func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return grouped(n) + " " + noun
}

func grouped(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}
