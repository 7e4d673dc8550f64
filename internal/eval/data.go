package eval

import (
	"crypto/sha256"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/errand/errand/internal/batch"
	"github.com/errand/errand/internal/treehash"
)

// versionsSuffix is appended to the path of a results file to name the file of its DataVersions.
const versionsSuffix = ".versions"

// DataVersions assigns a version to each file or directory tree that an agent reads data from.
//
// A version is the hash of the tree when an evaluation began. Tools may write to the tree, as to a log or a database, so the
// hash at the end of the evaluation is recorded as an alias of that version. Only a change between evaluations makes a new one.
type DataVersions struct {
	aliases      *batch.Journal[versionAlias]
	ignoredFiles []fs.FileInfo
	versions     map[string]batch.Key // by path
}

type versionAlias struct {
	Key     batch.Key `json:"key"` // the hash of the tree
	Version batch.Key `json:"version"`
}

// OpenDataVersions opens the aliases that belong to results, which was opened at resultsPath. Trees are hashed without ignoredFiles,
// and without the results of any evaluation.
func OpenDataVersions(results *batch.Journal[Result], resultsPath string, ignoredFiles []fs.FileInfo) (*DataVersions, error) {
	if results.IsEmpty() {
		if err := os.Remove(resultsPath + versionsSuffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	aliases, err := batch.OpenJournal[versionAlias](resultsPath + versionsSuffix)
	return &DataVersions{aliases, ignoredFiles, map[string]batch.Key{}}, err
}

// Add determines the version of path, which must happen before any tool starts. It reports false if the tree has
// over [treehash.MaxEntries] entries and was not added before.
func (d *DataVersions) Add(path string) (isComplete bool, err error) {
	if _, isAdded := d.versions[path]; isAdded {
		return true, nil
	}
	hash, isComplete := d.hashTree(path)
	d.versions[path], err = d.resolveAlias(hash)
	return isComplete, err
}

// Version returns the version of a path that was added.
func (d *DataVersions) Version(path string) batch.Key { return d.versions[path] }

// Close records the changes since [DataVersions.Add] as the tools' own. Call it after the tools have stopped.
func (d *DataVersions) Close() (err error) {
	for path, version := range d.versions {
		hash, _ := d.hashTree(path)
		if resolved, findErr := d.resolveAlias(hash); findErr != nil || resolved != version {
			err = errors.Join(err, d.aliases.Append(hash, versionAlias{hash, version}))
		}
	}
	return errors.Join(err, d.aliases.Close())
}

func (d *DataVersions) resolveAlias(hash batch.Key) (version batch.Key, err error) {
	if alias, found, err := d.aliases.Find(hash); found {
		return alias.Version, err
	}
	return hash, nil
}

func (d *DataVersions) hashTree(root string) (key batch.Key, isComplete bool) {
	hash := sha256.New()
	hash.Write([]byte(root + "\n")) // so that two empty trees do not share an alias
	isComplete = treehash.Write(hash, root, func(path string, info fs.FileInfo) bool {
		return !isResultsFile(path) && !slices.ContainsFunc(d.ignoredFiles, func(ignored fs.FileInfo) bool { return os.SameFile(ignored, info) })
	})
	return batch.Key(hash.Sum(nil)), isComplete
}

// isResultsFile reports whether path is a results file, which has a file of versions beside it, that file, or the lock of either.
func isResultsFile(path string) bool {
	_, err := os.Stat(strings.TrimSuffix(strings.TrimSuffix(path, batch.LockSuffix), versionsSuffix) + versionsSuffix)
	return err == nil
}
