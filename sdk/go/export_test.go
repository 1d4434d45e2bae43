package tenure

import "time"

// Hurry shortens the wait for a server that does not answer.
func (w *Workspace) Hurry() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.stopTime = time.Millisecond
}
