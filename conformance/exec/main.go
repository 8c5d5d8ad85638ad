// Command exec answers one call of the kubelet's /exec, on the socket that is its standard input.
// Its arguments are put in front of the command that the call names.
package main

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"slices"
	"time"

	"k8s.io/cri-streaming/pkg/streaming/remotecommand"
	"k8s.io/utils/exec"
)

func main() {
	connection, err := net.FileConn(os.Stdin)
	if err != nil {
		log.Fatal(err)
	}
	pending := make(chan net.Conn, 1)
	pending <- connection
	log.Fatal(http.Serve(listener{pending}, http.HandlerFunc(serve)))
}

func serve(w http.ResponseWriter, request *http.Request) {
	options, err := remotecommand.NewOptions(request)
	if err != nil {
		log.Fatal(err)
	}
	command := slices.Concat(os.Args[1:], request.URL.Query()["command"])
	remotecommand.ServeExec(w, request, executor{}, "", "", "", command, options,
		time.Hour, remotecommand.DefaultStreamCreationTimeout, remotecommand.SupportedStreamingProtocols)
	os.Exit(0)
}

type executor struct{}

func (executor) ExecInContainer(ctx context.Context, _, _, _ string, words []string,
	in io.Reader, out, errOut io.WriteCloser, _ bool, _ <-chan remotecommand.TerminalSize, _ time.Duration,
) error {
	command := exec.New().CommandContext(ctx, words[0], words[1:]...)
	command.SetStdin(in)
	command.SetStdout(out)
	command.SetStderr(errOut)
	return command.Run()
}

// listener yields the connections of a channel.
type listener struct{ pending chan net.Conn }

func (l listener) Accept() (net.Conn, error) { return <-l.pending, nil }
func (listener) Close() error                { return nil }
func (listener) Addr() net.Addr              { return &net.UnixAddr{} }
