// Package ottla starts a Kafka cluster for a test, in milliseconds.
//
//	kafka := ottla.Start(t, ottla.Brokers(3), ottla.Topic("orders:6:3"))
//	placeOrder(kafka.BootstrapServers())
//
// It runs the program in OTTLA_BIN, or else the ottla on the PATH.
package ottla

import (
	"errors"
	"testing"
)

// ErrTimeout is in the chain of an error that says that a wait, a start or a stop ran out of time.
var ErrTimeout = errors.New("timed out")

// Cluster is a running cluster. Its methods are safe for concurrent use.
type Cluster struct {
	process *process
	ready   readyFile
}

// Start starts a throwaway cluster on free ports, and stops it when the test ends. It fails the test if the cluster
// does not start. If the test fails, its output shows the findings and the end of Ottla's log.
func Start(t testing.TB, options ...Option) *Cluster {
	t.Helper()
	cluster, err := New(options...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		t.Helper()
		if t.Failed() {
			t.Logf("Ottla's findings:\n%s", cluster.describeFindings())
			t.Logf("End of Ottla's log:\n%s", cluster.Log())
		}
		if err := cluster.Stop(); err != nil {
			t.Error(err)
		}
	})
	return cluster
}

// New starts a cluster that belongs to no test, as in TestMain. It ends with Stop, or else with this process.
func New(options ...Option) (*Cluster, error) {
	settings, err := newSettings(options)
	if err != nil {
		return nil, err
	}
	process, ready, err := startProcess(settings.flags, settings.startTimeout)
	if err != nil {
		return nil, err
	}
	if ready.HTTP == "" {
		return nil, errors.Join(errors.New("ottla: the controls need the HTTP API: leave out --http off"), process.stop())
	}
	return &Cluster{process, ready}, nil
}

// Stop ends the cluster and removes its data. It returns an error if the cluster failed, as by FailOn. A second call
// does nothing.
func (c *Cluster) Stop() error { return c.process.stop() }

// BootstrapServers returns the brokers' addresses, separated by commas.
func (c *Cluster) BootstrapServers() string { return c.ready.Bootstrap }

// URL returns the address of the HTTP API and the console.
func (c *Cluster) URL() string { return c.ready.HTTP }

// Token returns the bearer token of the HTTP API, which a cluster with SASL or ACLs has.
func (c *Cluster) Token() string { return c.ready.Token }

// CAFile returns, with TLS, the certificate that clients must trust.
func (c *Cluster) CAFile() string { return c.ready.CAFile }

// RegistryURL returns, with Registry, the address of the schema registry.
func (c *Cluster) RegistryURL() string { return c.ready.Registry }

// Log returns the last 50 lines of Ottla's log.
func (c *Cluster) Log() string { return c.process.log.String() }
