// Package events stands in for Azure's scheduled events, on loopback.
//
// Start with [Start]. As in Azure, every VM sees all events, a call needs its header and version, and an approval
// starts an event for all the VMs that it names.
package events

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"
)

type event struct {
	ID                                              string `json:"EventId"`
	EventType, ResourceType, EventStatus, NotBefore string
	Resources                                       []string
	DurationInSeconds                               int
}

// Service is a running stand-in.
type Service struct {
	*httptest.Server

	mu          sync.Mutex
	events      []event
	incarnation int
	reads       int
	broken      bool
}

// Start serves no events at first.
func Start() *Service {
	s := &Service{events: []event{}}
	s.Server = httptest.NewServer(http.HandlerFunc(s.serve))
	return s
}

func (s *Service) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.incarnation++
	edit()
}

// Schedule announces an event a quarter of an hour ahead.
func (s *Service) Schedule(id, kind string, vms ...string) {
	start := time.Now().Add(15 * time.Minute).UTC().Format(http.TimeFormat)
	s.change(func() { s.events = append(s.events, event{id, kind, "VirtualMachine", "Scheduled", start, vms, -1}) })
}

// End makes an event vanish, as one does that is over or cancelled.
func (s *Service) End(id string) {
	s.change(func() { s.events = slices.DeleteFunc(s.events, func(e event) bool { return e.ID == id }) })
}

// Break makes every call fail, or work again.
func (s *Service) Break(broken bool) { s.change(func() { s.broken = broken }) }

// Started reports whether an event has been approved.
func (s *Service) Started(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.events, func(e event) bool { return e.ID == id && e.EventStatus == "Started" })
}

// Reads counts the calls that asked for the events.
func (s *Service) Reads() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reads
}

func (s *Service) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.Method == http.MethodGet {
		s.reads++
	}
	var approval struct {
		StartRequests []struct {
			ID string `json:"EventId"`
		}
	}
	switch {
	case r.URL.Path != "/metadata/scheduledevents":
		w.WriteHeader(http.StatusNotFound)
	case r.Header.Get("Metadata") != "true" || r.URL.Query().Get("api-version") != "2020-07-01":
		w.WriteHeader(http.StatusBadRequest)
	case s.broken:
		w.WriteHeader(http.StatusInternalServerError)
	case r.Method == http.MethodGet:
		_ = json.NewEncoder(w).Encode(struct { // the client may have gone
			DocumentIncarnation int
			Events              []event
		}{s.incarnation, s.events})
	case json.NewDecoder(r.Body).Decode(&approval) != nil:
		w.WriteHeader(http.StatusBadRequest)
	}
	for _, request := range approval.StartRequests {
		i := slices.IndexFunc(s.events, func(e event) bool { return e.ID == request.ID })
		if i < 0 {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		s.events[i].EventStatus, s.events[i].NotBefore = "Started", ""
		s.incarnation++
	}
}
