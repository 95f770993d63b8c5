//go:build linux && amd64

package kerneltest

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/batchguard/batchguard/batcher"
	"github.com/batchguard/batchguard/batcher/child"
	"github.com/batchguard/batchguard/gpuinfo"
	"github.com/batchguard/batchguard/memguard/cgroup"
)

// childCases run a job whose model is in a child, with no Config.Size. The job
// prints its last line only if it was never killed.
var childCases = []scenario{
	{name: "child and a rare large item", only: "v2", podMiB: 48, kills: true, script: `job child-job rare 0`, want: rareItemsFit},
	{name: "child and a first item over the limit", podMiB: 48, kills: true, script: `job child-job first 0`, want: firstItemFails},
	{
		name: "child under a limit of its own", only: "v2", kills: true,
		script: `job child-job first 16`, want: `the kernel killed .* \(limit 16.0 MiB.*` + firstItemFails,
	},
	// Without privilege there is only the watchdog, and the kernel may get in before it.
	{
		name: "child of a user and a rare large item", only: "v1", podMiB: 48, mayKill: true,
		script: `su user -c 'job child-job rare 0'`, want: rareItemsFit,
	},
	{
		name: "child of a user with a limit that is too high", only: "v1", podMiB: 48, mayKill: true,
		script: `su user -c 'job child-job first 500'`, want: firstItemFails,
	},
	{
		name: "a busy parent outlives children that it kills at the limit", only: "v1", podMiB: 96, mayKill: true,
		script: `su user -c 'job kill-at-the-limit 40'`, want: `^outlived 40`,
	},
}

const (
	rareItemsFit   = `finished 300 items; failed \[250\]; largest \d\d+; [1-9]\d* kills`
	firstItemFails = `finished 300 items; failed \[0\]; largest \d\d+; [1-9]\d* kills`
)

// An item is the KiB that it takes in the child.
const (
	usualItem = 200
	rareItem  = 100 * usualItem // one fits, but not two, nor one in a full batch
	hugeItem  = 400 * usualItem // more than the limit
)

func childJob(kind string, limitMiB int) {
	items := slices.Repeat([]int{usualItem}, 300)
	if kind == "first" {
		items[0] = hugeItem
	} else {
		items[120], items[121], items[200], items[250] = rareItem, rareItem, rareItem, hugeItem
	}
	m := get(child.New[int, int](child.Config{Command: []string{"job", "child-model"}, MaxRAM: uint64(limitMiB) * mib}))
	largest, kills := 0, 0
	run := func(ctx context.Context, dev gpuinfo.Device, batch []int) ([]int, error) {
		outs, err := m.Run(ctx, dev, batch)
		if err == nil {
			largest = max(largest, len(batch))
		} else if batcher.Classify(err) == batcher.HostOOM {
			kills++
		}
		return outs, err
	}
	b := get(batcher.New(run, batcher.Config[int]{Setup: m.Setup, Teardown: m.Teardown}))

	var failed []int
	read, delivered, began := 0, 0, time.Now()
	check(b.Run(context.Background(), batcher.Job[int, int]{
		Source:      count(len(items), func() int { read++; return items[read-1] }),
		MaxFailures: -1,
		Sink: func(_ context.Context, results []batcher.Result[int, int]) error {
			for _, r := range results {
				if r.Err != nil {
					fmt.Println(r.Index, r.Err)
					failed = append(failed, r.Index)
				} else if r.Index != delivered || r.Out != items[r.Index] {
					log.Fatalf("result %d is %+v", delivered, r)
				}
				delivered++
			}
			return nil
		},
	}))
	check(b.Close())
	fmt.Printf("finished %d items; failed %v; largest %d; %d kills; %v\n", delivered, failed, largest, kills, time.Since(began).Round(time.Second))
}

// killAtTheLimit runs children that fill the cgroup at once, while it takes and frees a
// little memory itself. Some are killed by the kernel, and some at the last moment by the watchdog.
func killAtTheLimit(children int) {
	go func() {
		for range time.Tick(4 * time.Millisecond) {
			take(1)()
		}
	}()
	s := cgroup.Supervisor{WatchdogOnly: true, KillFirst: true, Limits: cgroup.Limits{Max: 500 * mib}}
	for range children {
		if s.Run(exec.Command("job", "take", "200")) == nil {
			log.Fatal("a child passed the limit")
		}
	}
	fmt.Println("outlived", children)
}

// childModel takes each batch's memory at once, and answers with its items.
func childModel() {
	requests, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for batch := []int{}; requests.Decode(&batch) == nil; {
		kib := 0
		for _, item := range batch {
			kib += item
		}
		free := take((kib + 1023) / 1024)
		time.Sleep(launchTime)
		free()
		check(replies.Encode(map[string][]int{"outputs": batch}))
	}
}
