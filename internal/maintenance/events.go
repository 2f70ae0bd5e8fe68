package maintenance

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"
)

// DefaultEndpoint is Azure's instance metadata service.
const DefaultEndpoint = "http://169.254.169.254"

const (
	eventsPath = "/metadata/scheduledevents?api-version=2020-07-01"
	// callTimeout is long, since Azure takes up to two minutes for the first call.
	callTimeout = 150 * time.Second
	maxReply    = 1 << 20
)

// event is one piece of maintenance. It vanishes when it ends or is cancelled.
type event struct {
	ID        string `json:"EventId"`
	Type      string `json:"EventType"`
	Status    string `json:"EventStatus"`
	Resources []string
	// NotBefore is empty once it has started.
	NotBefore string
}

// names is true for the VM's name with a leading underscore too, as Azure may write it.
func (e event) names(vm string) bool {
	return slices.ContainsFunc(e.Resources, func(r string) bool { return strings.EqualFold(strings.TrimPrefix(r, "_"), vm) })
}

// stopsPods is false for a Freeze, which lasts seconds and keeps the memory.
func (e event) stopsPods() bool { return e.Type != "Freeze" }

func (s *Service) events(ctx context.Context) ([]event, error) {
	body, err := s.call(ctx, http.MethodGet, nil)
	if err != nil {
		return nil, err
	}
	// A reply without the list must not read as "all clear".
	var reply struct{ Events *[]event }
	if err := json.Unmarshal(body, &reply); err != nil || reply.Events == nil {
		return nil, fmt.Errorf("the reply is no list of events: %.100q", body)
	}
	return slices.DeleteFunc(*reply.Events, func(e event) bool { return !e.names(s.Node) }), nil
}

func (s *Service) approve(ctx context.Context, e event) error {
	type request struct {
		ID string `json:"EventId"`
	}
	body, err := json.Marshal(struct{ StartRequests []request }{[]request{{e.ID}}})
	if err == nil {
		_, err = s.call(ctx, http.MethodPost, body)
	}
	return err
}

func (s *Service) call(ctx context.Context, method string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimRight(s.Endpoint, "/")+eventsPath, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Metadata", "true")
	response, err := s.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s %s: %s", method, request.URL.Path, response.Status)
	}
	return io.ReadAll(io.LimitReader(response.Body, maxReply))
}
