//go:build !linux

package cgroup

import (
	"errors"
	"os/exec"
	"slices"

	ps "github.com/shirou/gopsutil/v3/process"
)

func listProcesses() ([]int, error) {
	found, err := ps.Pids()
	if err != nil {
		return nil, errors.New(err.Error()) // not wrapped: gopsutil's types stay out of our API
	}
	pids := make([]int, len(found))
	for i, pid := range found {
		pids[i] = int(pid)
	}
	return pids, nil
}

// inspect reports false for a process that has ended.
func inspect(pid int) (process, bool) {
	p, err := ps.NewProcess(int32(pid))
	if err != nil {
		return process{}, false
	}
	status, _ := p.Status() // Windows has none
	parent, err1 := p.Ppid()
	born, err2 := p.CreateTime()
	return process{parent: int(parent), born: born}, err1 == nil && err2 == nil && !slices.Contains(status, ps.Zombie)
}

// hasInEnvironment is false on macOS, where gopsutil cannot read one.
func hasInEnvironment(pid int, entry string) bool {
	env, _ := (&ps.Process{Pid: int32(pid)}).Environ()
	return slices.Contains(env, entry)
}

// footprint is the resident bytes of a process.
func footprint(pid int) uint64 {
	info, err := (&ps.Process{Pid: int32(pid)}).MemoryInfo()
	if err != nil {
		return 0
	}
	return info.RSS
}

// share is footprint: shared pages cannot be told apart here.
func share(pid int) uint64 { return footprint(pid) }

// dieWithThread does nothing: only Linux can tie a child's life to its parent's.
func dieWithThread(*exec.Cmd) {}

// killFirst does nothing: only Linux has an OOM killer to tell.
func killFirst(int) {}

func holdSpare() (free func()) { return func() {} }
