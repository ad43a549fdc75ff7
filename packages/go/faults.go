package ottla

import "time"

// Fault has the flags of `ottla fault add`. A field with its zero value is left out.
type Fault struct {
	// A request must match each of these that is given.
	API       string `json:"api,omitempty"`
	Topic     string `json:"topic,omitempty"`
	Partition *int   `json:"partition,omitempty"`
	Group     string `json:"group,omitempty"`
	ClientID  string `json:"client_id,omitempty"`
	Broker    *int   `json:"broker,omitempty"`

	// What happens to it. Error is one of Kafka's names, such as NOT_LEADER_OR_FOLLOWER, or for
	// the registry a status such as "503".
	Error      string        `json:"error,omitempty"`
	Applied    bool          `json:"applied,omitempty"`
	Delay      time.Duration `json:"-"`
	Disconnect bool          `json:"disconnect,omitempty"`
	LoseReply  bool          `json:"lose_reply,omitempty"`

	// How often. The default is once.
	Times       int     `json:"times,omitempty"`
	Always      bool    `json:"always,omitempty"`
	Probability float64 `json:"probability,omitempty"`
}

// AddedFault is a fault in the cluster, with how often it has fired.
type AddedFault struct {
	ID    int
	Fired int
	Fault Fault
}

// faultJSON is a fault as the HTTP API has it, with its delay as text.
type faultJSON struct {
	Fault
	Delay string `json:"delay,omitempty"`
}

// AddFault makes matching requests fail, come late or lose their replies. It returns the fault's id.
func (c *Cluster) AddFault(fault Fault) (int, error) {
	body := faultJSON{Fault: fault}
	if fault.Delay != 0 {
		body.Delay = duration(fault.Delay)
	}
	var added struct{ ID int }
	err := c.post(route("faults"), body, &added)
	return added.ID, err
}

// Faults returns the faults, with how often each has fired.
func (c *Cluster) Faults() ([]AddedFault, error) {
	var listed []struct {
		ID, Fired int
		Fault     faultJSON
	}
	err := c.get(route("faults"), &listed)
	faults := make([]AddedFault, len(listed))
	for i, each := range listed {
		faults[i] = AddedFault{each.ID, each.Fired, each.Fault.Fault}
		if err == nil && each.Fault.Delay != "" {
			faults[i].Fault.Delay, err = time.ParseDuration(each.Fault.Delay)
		}
	}
	return faults, err
}

// ClearFault removes one fault.
func (c *Cluster) ClearFault(id int) error { return c.delete(route("faults", id)) }

// ClearFaults removes every fault.
func (c *Cluster) ClearFaults() error { return c.delete(route("faults")) }
