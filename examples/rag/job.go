package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/batchguard/batchguard/batcher"
	"github.com/batchguard/batchguard/batcher/jobio"
	"github.com/batchguard/batchguard/batcher/jobio/parquet"
	"github.com/batchguard/batchguard/checkpoint"
)

// document is a line of the input.
type document struct {
	ID   string  `json:"id"`
	Text *string `json:"text"` // nil if the field is missing
}

// UnmarshalJSON refuses a line that lacks a field. The error then names the file
// and the line, and comes before any document is embedded.
func (d *document) UnmarshalJSON(line []byte) error {
	type fields document // without this method
	if err := json.Unmarshal(line, (*fields)(d)); err != nil {
		return err
	}
	if d.ID == "" || d.Text == nil {
		return errors.New(`a document needs an "id" and a "text"`)
	}
	return nil
}

// row is a row of the output.
type row struct {
	Document string    `parquet:"document"`
	Chunk    int32     `parquet:"chunk"` // its place in the document, from 0
	Text     string    `parquet:"text"`
	Vector   []float32 `parquet:"vector,list"`
}

// index loads the model, and embeds the documents that no earlier run has.
func index(ctx context.Context, o options, console io.Writer) error {
	if within(o.input, o.output) {
		return fmt.Errorf("%s would be read as part of %s; write it elsewhere", o.output, o.input)
	}
	if o.sample {
		if err := writeSample(o.input); err != nil {
			return err
		}
	}
	m, err := openModel(ctx, o)
	if err != nil {
		return err
	}
	chunks, err := batcher.New(m.embed, m.config)
	if err != nil {
		return err
	}
	return errors.Join(runJob(ctx, o, chunks, m.chunker, console), chunks.Close())
}

func within(folder, path string) bool {
	folder, _ = filepath.Abs(folder) // without a working directory, opening them fails
	path, _ = filepath.Abs(path)
	rest, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(rest)
}

// runJob puts a batcher of documents on top of the batcher of chunks. A batch
// holds chunks of many documents, while the checkpoint counts whole documents.
func runJob(ctx context.Context, o options, chunks *batcher.Batcher[chunk, embedded], c *chunker, console io.Writer) error {
	documents, err := batcher.Staged(chunks, batcher.Stages[document, chunk, embedded, []row]{
		Prepare: func(_ context.Context, d document) ([]chunk, error) { return c.split(*d.Text) },
		Finish: func(_ context.Context, d document, outs []embedded) ([]row, error) {
			rows := make([]row, len(outs))
			for i, out := range outs {
				rows[i] = row{d.ID, int32(i), out.text, out.vector}
			}
			return rows, nil
		},
	})
	if err != nil {
		return err
	}
	defer documents.Close()

	store := checkpoint.Dir(o.output)
	var job jobio.Job[document, []row]
	job.Input = jobio.JSONLines[document](o.input, jobio.DatasetConfig{})
	job.Output = parquet.ToParts(store, "vectors", func(r batcher.Result[document, []row]) []row { return r.Out }, jobio.OutputConfig{})
	job.Checkpoint = checkpoint.Config{Store: store, Name: "checkpoint", Fingerprint: o.model}
	job.Window = 20 * time.Second // sorting more chunks at once pads less, and a kill loses no more than this

	// Counting costs little beside embedding, and finds a bad line at once.
	for _, err := range job.Input.All(ctx) {
		if err != nil {
			return err
		}
		job.Total++
	}
	bar := progressbar.NewOptions(job.Total, progressbar.OptionSetWriter(console), progressbar.OptionShowCount(),
		progressbar.OptionSetDescription("documents"), progressbar.OptionSetRenderBlankState(true))
	job.Sink = func(_ context.Context, results []batcher.Result[document, []row]) error {
		_ = bar.Set(results[len(results)-1].Index + 1) // a closed terminal must not end the job
		return nil
	}

	if err = job.Run(ctx, documents); err == nil {
		_ = bar.Finish()
	}
	fmt.Fprintln(console)
	for _, d := range chunks.Stats().Devices {
		if d.Batches > 0 {
			fmt.Fprintf(console, "%v: chunks: %d, batches: %d; %s\n", d.Info, d.Items, d.Batches, d.Reason.Explain())
		}
	}
	if err == nil {
		fmt.Fprintln(console, "The vectors are in", filepath.Join(o.output, "vectors"))
	}
	return err
}
