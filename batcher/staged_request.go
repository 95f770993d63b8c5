package batcher

import (
	"context"
	"time"

	"github.com/batchguard/batchguard/internal/sched"
)

// request is the [client] of a call of a staged batcher. Each of its inputs, once
// prepared, is a call of the model.
type request[Raw, In, Out, Final any] struct {
	pipeline *pipeline[Raw, In, Out, Final]
	call     *call[Raw, Final] // nil once it has its answer
	ctx      context.Context
	cancel   context.CancelFunc
}

func (p *pipeline[Raw, In, Out, Final]) enter(ctx context.Context, c *call[Raw, Final]) {
	asked := sched.Request{Tenant: tenantOf(ctx), Bytes: make([]int64, len(c.in))}
	asked.Deadline, _ = ctx.Deadline()
	var refused error
	for at := 0; at < len(c.in) && refused == nil; at++ {
		var err error
		asked.Bytes[at], err = p.bytes(c.in[at])
		switch {
		case err == nil:
		case c.errs == nil:
			refused = c.blame(at, err)
		default:
			asked.Bytes[at], c.errs[at] = -1, err
			c.pending--
		}
	}
	r := &request[Raw, In, Out, Final]{pipeline: p, call: c}
	r.ctx, r.cancel = context.WithCancel(ctx)
	p.model.pool.update(func() {
		if refused == nil {
			refused = p.admit(&asked)
		}
		if refused != nil || c.pending == 0 {
			r.answer(refused)
		} else {
			c.order = p.core.Submit(&asked)
			p.clients[c.order] = r
		}
		p.dispatch()
	})
}

func (p *pipeline[Raw, In, Out, Final]) admit(asked *sched.Request) error {
	if err := p.refusal(); err != nil {
		return err
	}
	for {
		displaced, err := p.core.Admit(asked, time.Now())
		if displaced == nil {
			return err
		}
		p.clients[displaced].fail(ErrOverloaded)
	}
}

func (p *pipeline[Raw, In, Out, Final]) leave(c *call[Raw, Final], cause error) {
	p.model.pool.update(func() {
		c.left = !c.over
		if c.left {
			p.clients[c.order].fail(cause)
			p.dispatch()
		}
	})
}

// failRequests ends the requests that a shutdown has given up on. Jobs end by their own contexts.
func (p *pipeline[Raw, In, Out, Final]) failRequests() {
	p.model.pool.update(func() {
		for _, client := range p.clients {
			if r, ok := client.(*request[Raw, In, Out, Final]); ok {
				r.answer(ErrClosed)
			}
		}
		p.dispatch()
	})
}

func (r *request[Raw, In, Out, Final]) answer(err error) {
	c, p := r.call, r.pipeline
	if c == nil {
		return
	}
	r.call = nil
	if c.order != nil {
		c.started = c.order.Started()
		p.end(c.order)
	}
	c.over, c.err = true, err
	p.model.pool.later(r.cancel)
	c.done <- struct{}{}
}

func (r *request[Raw, In, Out, Final]) raw(index int) Raw { return r.call.in[index] }

func (r *request[Raw, In, Out, Final]) contexts() (prepare, finish context.Context) {
	return r.ctx, r.ctx
}

func (r *request[Raw, In, Out, Final]) queue(c *stagedInput[Raw, In, Out, Final], sizes []int64, groups []uint64) {
	described := &extra{Call: c.input.Call(sizes, groups)}
	inner := &call[In, Out]{in: c.items, out: c.outs, many: true, done: make(chan struct{}, 1), extra: described}
	inner.pending = len(sizes)
	if r.pipeline.base.callers.submit(inner, len(inner.in), time.Now()) {
		c.call, inner.stagedInput = inner, c
	} else {
		r.answer(inner.err)
	}
}

func (r *request[Raw, In, Out, Final]) settle(index int, result Final, err error) {
	c := r.call
	switch {
	case err == nil:
		c.out[index] = result
	case c.errs == nil:
		r.answer(c.blame(index, err))
		return
	default:
		c.errs[index] = err
	}
	c.pending--
	if c.pending == 0 {
		r.answer(nil)
	}
}

func (r *request[Raw, In, Out, Final]) fail(err error) { r.answer(err) }

func (r *request[Raw, In, Out, Final]) moved() { r.pipeline.dispatch() }
