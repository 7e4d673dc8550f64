package sqlite

import (
	"errors"
	"os"
	"syscall"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"
)

// reserveBytes is the size of a file that is removed when the disk is full, since SQLite must write its log even to delete rows.
const reserveBytes = 8 << 20

func (d *database) reservePath() string { return d.path + "-files/reserve" }

// ReserveSpace first writes twice reserveBytes, so that the reserve never takes the last free space.
func (d *database) ReserveSpace() error {
	if info, err := os.Stat(d.reservePath()); err == nil && info.Size() == reserveBytes {
		return nil
	}
	err := os.WriteFile(d.reservePath(), make([]byte, 2*reserveBytes), 0o600)
	if err == nil {
		return os.Truncate(d.reservePath(), reserveBytes)
	}
	os.Remove(d.reservePath())
	if isDiskFull(err) {
		return nil
	}
	return err
}

func (d *database) RetryWithReserve(deleteRows func() error) error {
	if err := deleteRows(); !isDiskFull(err) {
		return err
	}
	os.Remove(d.reservePath())
	defer d.execPragma("wal_checkpoint(TRUNCATE)") // returns the log's space to the file system
	if err := deleteRows(); !isDiskFull(err) {
		return err
	}
	// Overwriting the deleted pages takes as much log space as they have.
	d.execPragma("secure_delete=FAST")
	defer d.execPragma("secure_delete=ON")
	return deleteRows()
}

func isDiskFull(err error) bool {
	failure, ok := errors.AsType[*sqlite.Error](err)
	return errors.Is(err, syscall.ENOSPC) || ok && (failure.Code()&0xff == codes.SQLITE_FULL || failure.Code() == codes.SQLITE_IOERR_SHMSIZE)
}
