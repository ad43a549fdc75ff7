package ottla

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// An Option is a flag of `ottla serve`. Of two that set the same thing, the later wins.
type Option func(*settings)

// Brokers sets how many brokers there are.
func Brokers(count int) Option { return single("--brokers", count) }

// Topic creates a topic, given as NAME[:PARTITIONS[:REPLICAS[:KEY=VALUE,...]]]. It is repeatable.
func Topic(spec string) Option { return repeated("--topic", spec) }

// Set sets a broker property, by Kafka's name. It is repeatable.
func Set(name string, value any) Option { return pair("--set", name, "=", value) }

// Config reads broker properties from a Kafka server.properties.
func Config(file string) Option { return single("--config", file) }

// Listen sets the first broker's HOST:PORT, in place of a free port on loopback.
func Listen(address string) Option { return single("--listen", address) }

// Advertise sets the HOST:PORT to which clients are told to connect.
func Advertise(address string) Option { return single("--advertise", address) }

// DataDir keeps the data in this directory, which stays after the cluster has stopped.
func DataDir(directory string) Option { return single("--data-dir", directory) }

// SASLUser adds a user, and turns SASL on. It is repeatable.
func SASLUser(name, password string) Option { return pair("--sasl-user", name, ":", password) }

// TLS turns TLS on, with the certificate in [Cluster.CAFile].
func TLS() Option { return once("--tls", "--tls") }

// Registry serves a schema registry, at [Cluster.RegistryURL].
func Registry() Option { return single("--registry", "127.0.0.1:0") }

// Restore starts from a copy of what [Cluster.Snapshot] wrote.
func Restore(directory string) Option { return single("--restore", directory) }

// KafkaVersion sets the release of Kafka to answer as, such as "3.9".
func KafkaVersion(version string) Option { return single("--kafka-version", version) }

// Strict keeps Kafka's own timing, and loses every race that Kafka sometimes loses.
func Strict() Option { return once("--strict", "--strict") }

// Chaos runs a repeatable schedule of the faults that a real cluster produces.
func Chaos(seed uint64) Option { return single("--chaos", seed) }

// FailOn makes [Cluster.Stop], and so the test, fail if there is a finding of one of these kinds.
func FailOn(kinds ...string) Option {
	return func(s *settings) {
		for _, kind := range kinds {
			repeated("--fail-on", kind)(s)
		}
	}
}

// Args passes any further flags.
func Args(args ...string) Option {
	return func(s *settings) { s.flags = append(s.flags, args...) }
}

// StartTimeout sets how long the start may take. The default is a minute.
func StartTimeout(timeout time.Duration) Option {
	return func(s *settings) { s.startTimeout = timeout }
}

type settings struct {
	flags        []string
	positions    map[string]int // Where each flag that is not repeatable is in flags.
	startTimeout time.Duration
	err          error
}

func newSettings(options []Option) (settings, error) {
	s := settings{positions: map[string]int{}, startTimeout: time.Minute}
	for _, option := range options {
		if option != nil {
			option(&s)
		}
	}
	// In Args, a property may be a word of its own after --set.
	if !s.has("--listen") && !s.has("--set=listeners") && !s.has("listeners") {
		Listen("127.0.0.1:0")(&s)
	}
	if !s.has("--http") {
		Args("--http=127.0.0.1:0")(&s)
	}
	if !s.has("--data-dir") && !s.has("--ephemeral") {
		Args("--ephemeral")(&s)
	}
	return s, s.err
}

func (s *settings) has(name string) bool {
	return slices.ContainsFunc(s.flags, func(flag string) bool { return flag == name || strings.HasPrefix(flag, name+"=") })
}

func single(name string, value any) Option { return once(name, fmt.Sprintf("%s=%v", name, value)) }

// once adds a flag, in place of an earlier one with this name.
func once(name, flag string) Option {
	return func(s *settings) {
		if position, ok := s.positions[name]; ok {
			s.flags[position] = flag
			return
		}
		s.positions[name] = len(s.flags)
		s.flags = append(s.flags, flag)
	}
}

func repeated(name, value string) Option { return Args(name + "=" + value) }

func pair(name, key, separator string, value any) Option {
	if strings.Contains(key, separator) {
		err := fmt.Errorf("ottla: the name %q for %s may not hold %q", key, name, separator)
		return func(s *settings) { s.err = errors.Join(s.err, err) }
	}
	return repeated(name, key+separator+fmt.Sprint(value))
}
