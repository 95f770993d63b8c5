package app

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/batchguard/batchguard/batcher/jobio"
	"github.com/batchguard/batchguard/examples/internal/model"
)

// partial is added to the name of an output until it is complete.
const partial = ".partial"

type encoder = jobio.Encoder[line, *model.Vector]

// A finisher completes an output. It takes Run's error, and returns that or one
// that matters more.
type finisher func(runErr error) error

// checkOutput refuses to write over the input, under any of its names.
func (p *program) checkOutput(in input) error {
	if p.output == "" {
		if info, _ := p.stdout.Stat(); in.is(info) {
			return errors.New("standard output is the input file")
		}
		return nil
	}
	for _, path := range []string{p.output, resolve(p.output) + partial} {
		if info, _ := os.Stat(path); in.is(info) {
			return fmt.Errorf("-o %s would overwrite the input", p.output)
		}
	}
	return nil
}

// attachOutput gives j its Sink.
func (p *program) attachOutput(ctx context.Context, j *job, encode encoder) (finisher, error) {
	ctx = context.WithoutCancel(ctx) // an output is finished after a stop too
	cfg := jobio.OutputConfig{Overwrite: p.restart}
	store := j.Checkpoint.Store
	switch {
	case store == nil && p.output == "":
		j.Sink = sinkTo(p.standardOutput(), encode)
		return func(runErr error) error { return runErr }, nil
	case store == nil:
		return p.replaceFile(j, encode)
	case p.output != "":
		out, err := jobio.SinkToFile(j, p.output, encode, cfg)
		return func(runErr error) error { return cmp.Or(out.Close(ctx), runErr) }, err
	}

	// What went down a pipe cannot be taken back after a kill. So the results
	// wait in the store, where a run on another machine finds them too.
	const dir = "results"
	out, err := jobio.SinkToParts(j, store, dir, encode, cfg)
	return func(runErr error) error {
		if err := cmp.Or(out.Close(ctx), runErr); err != nil {
			return err
		}
		parts, err := jobio.ReadParts(ctx, store, dir)
		if err != nil {
			return err
		}
		defer parts.Close()
		_, err = io.Copy(p.standardOutput(), parts)
		return err
	}, err
}

// sinkTo returns a Sink that leaves nothing buffered when it returns.
func sinkTo(w io.Writer, encode encoder) func(context.Context, []result) error {
	buf := bufio.NewWriterSize(w, 256<<10)
	return func(_ context.Context, results []result) error {
		for _, r := range results {
			if err := encode(buf, r); err != nil {
				return err
			}
		}
		return buf.Flush()
	}
}

// replaceFile writes beside the output, and takes its place only once the job is
// complete, so that a run that fails or is stopped costs no earlier results.
func (p *program) replaceFile(j *job, encode encoder) (finisher, error) {
	mode := fs.FileMode(0o666)
	if old, err := os.OpenFile(p.output, os.O_WRONLY, 0); err == nil {
		info, err := old.Stat()
		if err != nil || !info.Mode().IsRegular() { // such as /dev/null
			j.Sink = sinkTo(old, encode)
			return func(runErr error) error { return cmp.Or(old.Close(), runErr) }, nil
		}
		mode = info.Mode().Perm()
		old.Close()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}

	path := resolve(p.output)
	f, err := os.OpenFile(path+partial, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return nil, err
	}
	j.Sink = sinkTo(f, encode)
	return func(runErr error) error {
		size, _ := f.Seek(0, io.SeekCurrent)
		switch err := cmp.Or(f.Sync(), f.Close(), runErr); {
		case err == nil:
			return os.Rename(f.Name(), path)
		case size == 0:
			return cmp.Or(os.Remove(f.Name()), err)
		default:
			p.console.say("The results so far are in %s.", f.Name())
			return err
		}
	}, nil
}

// resolve follows symbolic links, which a rename would otherwise replace.
func resolve(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

// standardOutput returns standard output, unless that would flood a terminal.
func (p *program) standardOutput() io.Writer {
	if width := columns(p.stdout); width > 0 {
		return &preview{console: p.console, out: p.stdout, width: width}
	}
	return p.stdout
}
