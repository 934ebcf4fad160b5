package workflow

import (
	"bytes"
	"cmp"
	"context"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/tarry-go/tarry/poller"
)

var (
	errUndecodable = errors.New("the stored state does not fit the workflow's type")
	errUnsavable   = errors.New("the state cannot be saved")
)

// checkStateType refuses a struct that JSON would store only in part.
func checkStateType(t reflect.Type) error {
	pointer := reflect.PointerTo(t)
	if t.Kind() != reflect.Struct || pointer.Implements(reflect.TypeFor[json.Marshaler]()) ||
		pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
		return nil
	}
	for f := range t.Fields() {
		if !f.IsExported() && !f.Anonymous && f.Name != "_" && f.Tag.Get("json") != "-" {
			return fmt.Errorf("field %s of its state is unexported, so it would be lost between steps: export it, or tag it `json:\"-\"`", f.Name)
		}
	}
	return nil
}

func decode[S any](data []byte) (state S, err error) {
	if err := json.Unmarshal(data, &state); err != nil {
		return state, Refused(fmt.Errorf("%w: %w", errUndecodable, err))
	}
	return state, nil
}

func encode[S any](state *S) ([]byte, error) {
	data, err := json.Marshal(state)
	return data, cmp.Or(err, checkSize(data))
}

func checkSize(data []byte) error {
	switch {
	case len(data) > MaxStateSize:
		return fmt.Errorf("it is %d bytes of JSON, and the limit is %d", len(data), MaxStateSize)
	case !utf8.Valid(data):
		return errors.New("its JSON is not valid UTF-8")
	}
	return nil
}

// mutate lets change alter the state, and returns the new JSON, or nil if it is the same.
func mutate[S any](data []byte, change func(*S) error) ([]byte, error) {
	state, err := decode[S](data)
	if err != nil {
		return nil, err
	}
	before, _ := json.Marshal(&state) // if this fails, the state counts as changed
	if err := change(&state); err != nil {
		return nil, err
	}
	after, err := encode(&state)
	switch {
	case err != nil:
		return nil, Permanent(fmt.Errorf("%w: %w", errUnsavable, err))
	case bytes.Equal(before, after):
		return nil, nil
	case bytes.Equal(before, data) || reflect.TypeFor[S]().Kind() != reflect.Struct:
		return after, nil
	}
	return keepUnknown(data, before, after), nil
}

// keepUnknown carries over the stored fields that the state's type lacks, so
// that an old worker does not erase what a new one wrote.
func keepUnknown(stored, before, after []byte) []byte {
	var old, known, merged map[string]json.RawMessage
	if cmp.Or(json.Unmarshal(stored, &old), json.Unmarshal(before, &known), json.Unmarshal(after, &merged)) != nil || merged == nil {
		return after
	}
	seen := map[string]bool{}
	for _, fields := range [...]map[string]json.RawMessage{known, merged} {
		for name := range fields {
			seen[strings.ToLower(name)] = true
		}
	}
	for name, value := range old {
		if !seen[strings.ToLower(name)] {
			merged[name] = value
		}
	}
	data, _ := json.Marshal(merged) // holds only JSON that was just parsed
	return data
}

func eraseCall[S any](call func(context.Context, *S) (Move, error)) func(context.Context, []byte) ([]byte, Move, error) {
	return func(ctx context.Context, data []byte) (_ []byte, move Move, err error) {
		data, err = mutate(data, func(s *S) (err error) {
			move, err = call(ctx, s)
			return err
		})
		return data, move, err
	}
}

// asker polls for one run. It decodes the state once, however often it is used.
type asker interface {
	ask(ctx context.Context, id string) (poller.Status, error)
}

type typedAsker[S any] struct {
	task  *Task[S]
	data  []byte // nil once decoded
	state S
}

func (a *typedAsker[S]) decode() (err error) {
	if a.data != nil {
		if a.state, err = decode[S](a.data); err == nil {
			a.data = nil
		}
	}
	return err
}

func (a *typedAsker[S]) ask(ctx context.Context, id string) (poller.Status, error) {
	if err := a.decode(); err != nil {
		return poller.Status{}, err
	}
	return a.task.Poll(ctx, a.state, id)
}

func eraseTask[S any](t Task[S]) *taskCalls {
	calls := &taskCalls{
		every: t.Every, batchSize: cmp.Or(t.BatchSize, DefaultBatchSize), idempotent: t.Idempotent, repeatable: t.Repeatable,
		collectTimeout: cmp.Or(t.CollectTimeout, DefaultTimeout), stopTimeout: cmp.Or(t.StopTimeout, DefaultStopTimeout), stallAfter: t.StallAfter,
	}
	calls.create = func(ctx context.Context, data []byte, key string) (_ []byte, id string, err error) {
		data, err = mutate(data, func(s *S) (err error) {
			id, err = t.Create(ctx, s, key)
			return err
		})
		return data, id, err
	}
	calls.asker = func(data []byte) asker { return &typedAsker[S]{task: &t, data: data} }
	if t.Find != nil {
		calls.find = func(ctx context.Context, data []byte, key string) (string, bool, error) {
			state, err := decode[S](data)
			if err != nil {
				return "", false, err
			}
			return t.Find(ctx, state, key)
		}
	}
	if t.PollMany != nil {
		calls.pollMany = func(ctx context.Context, tasks map[string]asker) (map[string]poller.Status, error) {
			states := make(map[string]S, len(tasks))
			for id, a := range tasks {
				if a := a.(*typedAsker[S]); a.decode() == nil { // the others' own polls report it
					states[id] = a.state
				}
			}
			return t.PollMany(ctx, states)
		}
	}
	if t.Collect != nil {
		calls.collect = func(ctx context.Context, data []byte, id string) ([]byte, error) {
			return mutate(data, func(s *S) error { return t.Collect(ctx, s, id) })
		}
	}
	if t.Cancel != nil {
		calls.cancel = func(ctx context.Context, data []byte, id string) error {
			state, err := decode[S](data)
			if err != nil {
				return err
			}
			return t.Cancel(ctx, state, id)
		}
	}
	return calls
}

func eraseChildren[S any](c Children[S]) *childCalls {
	calls := &childCalls{workflow: c.Workflow, limit: c.Limit, onFailure: c.OnFailure}
	calls.inputs = func(ctx context.Context, data []byte) ([]json.RawMessage, error) {
		state, err := decode[S](data)
		if err != nil {
			return nil, err
		}
		return c.Inputs(ctx, state)
	}
	if c.Gather != nil {
		calls.gather = func(ctx context.Context, data []byte, results iter.Seq2[Result[json.RawMessage], error]) ([]byte, error) {
			return mutate(data, func(s *S) error { return c.Gather(ctx, s, results) })
		}
	}
	return calls
}
