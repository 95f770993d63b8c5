package child_test

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/batchguard/batchguard/batcher/child"
)

// compare times functions in turns, on a locked thread as a device's is, and
// returns their medians.
func compare(b *testing.B, fs ...func()) (medians []time.Duration) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	took := make([][]time.Duration, len(fs))
	for b.Loop() {
		for i, f := range fs {
			for range 20 {
				began := time.Now()
				f()
				took[i] = append(took[i], time.Since(began))
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	for _, times := range took {
		medians = append(medians, slices.Sorted(slices.Values(times))[len(times)/2])
	}
	return medians
}

// echo returns a round trip through the model that answers with its items.
func echo[T any](b *testing.B, batch []T) func() {
	m := started[T, T](b, python(b, "echo.py"))
	return func() {
		if _, err := m.Run(b.Context(), cpu, batch); err != nil {
			b.Fatal(err)
		}
	}
}

// jsonLines returns the same through what people write by hand: a loop over
// lines of JSON, with no limit, supervisor or care for errors.
func jsonLines[T any](b *testing.B, batch []T) func() {
	cmd := exec.Command(findPython(), "-c", "import json, sys\nfor l in sys.stdin: print(json.dumps(json.loads(l)), flush=True)")
	stdin, err := cmd.StdinPipe()
	must(b, err)
	stdout, err := cmd.StdoutPipe()
	must(b, err)
	must(b, cmd.Start())
	b.Cleanup(func() { stdin.Close(); must(b, cmd.Wait()) })
	requests, replies := json.NewEncoder(stdin), json.NewDecoder(stdout)
	return func() {
		var outs []T
		must(b, errors.Join(requests.Encode(batch), replies.Decode(&outs)))
	}
}

// oneByte returns the least that any round trip costs: a byte through cat, on blocking pipes.
func oneByte(b *testing.B) func() {
	cmd := exec.Command("cat")
	in, to, inErr := os.Pipe()
	from, out, outErr := os.Pipe()
	cmd.Stdin, cmd.Stdout = in, out
	must(b, errors.Join(inErr, outErr, cmd.Start()))
	b.Cleanup(func() { must(b, errors.Join(to.Close(), cmd.Wait(), in.Close(), out.Close(), from.Close())) })
	from.Fd() // makes it block
	buf := []byte{0}
	return func() {
		_, writeErr := to.Write(buf)
		_, readErr := from.Read(buf)
		must(b, errors.Join(writeErr, readErr))
	}
}

func BenchmarkBatch(b *testing.B) {
	batch := slices.Repeat([]string{"a short text"}, 8)
	took := compare(b, echo(b, batch), jsonLines(b, batch), oneByte(b))
	ours, peer, floor := took[0], took[1], took[2]
	b.ReportMetric(ours.Seconds()*1e6, "µs/batch")
	b.ReportMetric(peer.Seconds()*1e6, "µs/batch-by-hand")
	b.ReportMetric(floor.Seconds()*1e6, "µs/byte-through-cat")
	if ours >= 50*time.Microsecond {
		b.Errorf("a batch takes %v, against %v by hand and %v for a byte through cat; the goal is under 50 µs", ours, peer, floor)
	}
}

// BenchmarkTensors sends 32 images and gets them back. Bytes count in each direction.
func BenchmarkTensors(b *testing.B) {
	const images, numbers = 32, 3 * 224 * 224
	image := child.Tensor[float32]{Shape: []int{3, 224, 224}, Data: slices.Repeat([]float32{0.1234567}, numbers)}
	took := compare(b, echo(b, slices.Repeat([]child.Tensor[float32]{image}, images)), jsonLines(b, [][]float32{image.Data[:numbers/images]}))
	ours, peer := took[0], took[1]
	const megabytes = 2 * 4 * numbers / 1e6 // of one image
	speed := images * megabytes / ours.Seconds()
	b.ReportMetric(speed, "MB/s")
	b.ReportMetric(megabytes/images/peer.Seconds(), "MB/s-by-hand")
	if speed <= 500 {
		b.Errorf("tensors move at %.0f MB/s, and the goal is over 500", speed)
	}
}
