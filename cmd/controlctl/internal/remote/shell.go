package remote

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/crypto/ssh"
	"golang.org/x/term"
)

// ExitBroken is OpenSSH's exit code for a session that failed, as opposed to its command.
const ExitBroken = 255

// Shell runs a command as the user who logged in, or a login shell for "", and returns its exit code.
func (c *Client) Shell(ctx context.Context, command string, in io.Reader, out, errOut io.Writer) (int, error) {
	defer context.AfterFunc(ctx, c.Close)()
	session, err := c.ssh.NewSession()
	if err != nil {
		return ExitBroken, err
	}
	defer session.Close()
	session.Stdin, session.Stdout, session.Stderr = in, out, errOut
	if command != "" {
		err = run(session, command)
	} else {
		err = loginShell(session)
	}
	if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
		return exit.ExitStatus(), nil
	}
	if err != nil {
		return ExitBroken, err
	}
	return 0, nil
}

func run(session *ssh.Session, command string) error {
	if err := session.Start(command); err != nil {
		return err
	}
	return wait(session)
}

// wait accepts a command that succeeds without reading all its input.
func wait(session *ssh.Session) error {
	if err := session.Wait(); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func loginShell(session *ssh.Session) error {
	if in, ok := session.Stdin.(*os.File); ok && term.IsTerminal(int(in.Fd())) {
		restore, err := shareTerminal(session, int(in.Fd()))
		if err != nil {
			return err
		}
		defer restore()
	}
	if err := session.Shell(); err != nil {
		return err
	}
	return wait(session)
}

// shareTerminal hands the keys and the window's size to the other side.
func shareTerminal(session *ssh.Session, fd int) (restore func(), err error) {
	width, height, _ := term.GetSize(fd) // zero leaves the size to the host
	if err := session.RequestPty(cmp.Or(os.Getenv("TERM"), "xterm"), height, width, nil); err != nil {
		return nil, err
	}
	before, err := term.MakeRaw(fd)
	if err != nil {
		return nil, err
	}
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	go func() {
		for range resized {
			if width, height, err := term.GetSize(fd); err == nil {
				_ = session.WindowChange(height, width) // the session may have ended
			}
		}
	}()
	return func() {
		signal.Stop(resized)
		close(resized)
		_ = term.Restore(fd, before) // the terminal may have gone
	}, nil
}
