//go:build linux && amd64

package kerneltest

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/batchguard/batchguard/memguard"
	"github.com/batchguard/batchguard/memguard/cgroup"
)

const mib = 1 << 20

// job is the program that the cases run. Sizes are in MiB.
func job(verb string, args []string) {
	switch verb {
	case "take": // SIZE [DURATION]
		take(number(args[0]))
		if len(args) > 1 {
			time.Sleep(get(time.ParseDuration(args[1])))
		}
	case "creep":
		creep()
	case "usage":
		fmt.Println(get(memguard.Shared().Usage()))
	case "protection":
		fmt.Println(cgroup.InForce())
	case "confine": // LIMIT BEFORE AFTER...
		confine(number(args[0]), number(args[1]), args[2:])
	case "await-pressure":
		awaitPressure()
	case "page-through": // SIZE BESIDE
		pageThrough(number(args[0]), number(args[1]))
	case "without-clone3": // COMMAND...
		withoutClone3(args)
	case "ctrl-c": // COMMAND...
		ctrlC(args)
	case "kill-at-the-limit": // CHILDREN
		killAtTheLimit(number(args[0]))
	case "count-interrupts":
		countInterrupts()
	default:
		workload(verb, args)
	}
}

// workload is the part of job that runs batches.
func workload(verb string, args []string) {
	switch verb {
	case "unguarded": // ITEMS
		get(new(model).run(context.Background(), nil, make([]int, number(args[0]))))
	case "mmap", "heap": // ITEMS
		(&model{onHeap: verb == "heap"}).work(number(args[0]), nil)
	case "two-batchers": // ITEMS
		twoBatchers(number(args[0]))
	case "beside-neighbor": // ITEMS
		besideNeighbor(number(args[0]))
	case "neighbor": // SIZE
		neighbor(number(args[0]))
	case "large-items": // ITEMS
		stream(number(args[0]), mib, 1, launchTime, 0)
	case "large-results": // ITEMS
		stream(number(args[0]), 1, mib, 50*time.Millisecond, 25*time.Millisecond)
	case "child-job": // rare|first LIMIT
		childJob(args[0], number(args[1]))
	case "child-model":
		childModel()
	case "photographs": // heap|mmap told|learned
		photographs(args[0] == "heap", args[1] == "told")
	case "brief-peaks": // ITEMS mark|readings
		briefPeaks(number(args[0]), args[1] == "mark")
	case "long-lines": // SHORT LONG
		longLines(number(args[0]), number(args[1]))
	case "squeezed":
		squeezed()
	default:
		log.Fatal("no such job: ", verb)
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func get[T any](v T, err error) T {
	check(err)
	return v
}

func number(s string) int { return get(strconv.Atoi(s)) }

// take allocates as C does, outside Go's heap.
func take(size int) (free func()) {
	if size == 0 {
		return func() {}
	}
	buf := get(unix.Mmap(-1, 0, size*mib, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE|unix.MAP_POPULATE))
	return func() { check(unix.Munmap(buf)) }
}

func touch(buf []byte) []byte {
	for i := 0; i < len(buf); i += 4096 {
		buf[i] = 1
	}
	return buf
}

// creep takes all memory, slowly near the end: an emulated watchdog is slow too.
func creep() {
	guard := memguard.Shared()
	for {
		free := int(get(guard.Room()).Free / mib)
		take(max(free/2, 2))
		if free == 0 {
			time.Sleep(100 * time.Millisecond)
		}
	}
}

func confine(limit, before int, after []string) {
	guard := memguard.Shared()
	take(before)
	if err := cgroup.Confine(cgroup.Limits{Max: uint64(limit) * mib}); err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(cgroup.InForce())
	fmt.Println("the guard sees", get(guard.Usage()).Limit/mib, "MiB")
	for _, size := range after {
		take(number(size))
		fmt.Println("took", size)
	}
}

// awaitPressure prints the first change of level.
func awaitPressure() {
	memguard.Shared().Subscribe(func(p memguard.Pressure) {
		fmt.Printf("%v: %s\n", p.Level, p.Reason)
		os.Exit(0)
	})
	time.Sleep(30 * time.Second)
}

// withoutClone3 executes a command under a filter like a container's.
func withoutClone3(command []string) {
	runtime.LockOSThread()
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the system call's number
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_CLONE3, Jf: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	}
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(program))); errno != 0 {
		log.Fatal(errno)
	}
	check(unix.Exec(get(exec.LookPath(command[0])), command, os.Environ()))
}

// ctrlC runs a command on a terminal, and types Ctrl-C after its first line.
func ctrlC(command []string) {
	keyboard := get(os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0))
	check(unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	name := fmt.Sprint("/dev/pts/", get(unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)))
	terminal := get(os.OpenFile(name, os.O_RDWR|unix.O_NOCTTY, 0))

	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	check(cmd.Start())
	check(terminal.Close())
	screen := bufio.NewReader(keyboard)
	get(screen.ReadString('\n'))
	get(keyboard.WriteString("\x03"))
	_, _ = io.Copy(os.Stdout, screen) // ends with an error when the terminal closes
	check(cmd.Wait())
}

func countInterrupts() {
	interrupts := make(chan os.Signal, 10)
	signal.Notify(interrupts, os.Interrupt)
	fmt.Println("ready")
	<-interrupts
	time.Sleep(500 * time.Millisecond) // for a second one
	fmt.Println("interrupts:", 1+len(interrupts))
}
