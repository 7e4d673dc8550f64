package workspacefs

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// credentialPaths are the path suffixes of the files and directories in which programs keep credentials.
var credentialPaths = []string{
	".git", ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".password-store",
	".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".git-credentials", ".vault-token", ".env", ".envrc",
	".config/gcloud", ".config/gh", ".config/rclone", ".cargo/credentials", ".cargo/credentials.toml", ".terraform.d",
	".huggingface", ".cache/huggingface/token", ".cache/huggingface/stored_tokens", ".streamlit/secrets.toml",
	".local/share/keyrings", "library/keychains", "appdata/roaming/gcloud",
}

var (
	publicExtensions = []string{".example", ".sample", ".template", ".pub"}
	secretExtensions = []string{".env", ".pem", ".key", ".p12", ".pfx", ".ppk", ".jks", ".keystore"}
	secretPrefixes   = []string{".env.", ".env-", ".env_", ".env~", ".env ", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"}
	// A name is secret if it is one of secretStems followed by one of configExtensions.
	secretStems      = []string{"secrets", "credentials", ".secrets", ".credentials"}
	configExtensions = []string{".yaml", ".yml", ".json", ".toml"}
)

// isSecretPath reports whether the last component of a folded path makes it a secret, or a backup copy of one.
func isSecretPath(folded string) bool {
	dir, base := path.Split(folded)
	if !slices.ContainsFunc(secretSubstrings(), func(s string) bool { return len(s) <= len(base) && strings.Contains(base, s) }) { // the common case
		return false
	}
	for !slices.Contains(publicExtensions, path.Ext(base)) {
		if isSecretName(dir, base) {
			return true
		}
		original := trimBackupMark(base)
		if original == base {
			break
		}
		base = original
	}
	return false
}

// secretSubstrings has a substring of every secret name.
var secretSubstrings = sync.OnceValue(func() []string {
	substrings := slices.Concat(secretExtensions, secretStems, []string{"id_"})
	for _, suffix := range credentialPaths {
		substrings = append(substrings, strings.TrimSuffix(path.Base(suffix), ".toml"))
	}
	return substrings
})

func isSecretName(dir, base string) bool {
	extension, full := path.Ext(base), dir+base
	return slices.Contains(secretExtensions, extension) ||
		slices.Contains(configExtensions, extension) && slices.Contains(secretStems, strings.TrimSuffix(base, extension)) ||
		slices.ContainsFunc(secretPrefixes, func(prefix string) bool { return strings.HasPrefix(base, prefix) }) ||
		slices.ContainsFunc(credentialPaths, func(suffix string) bool {
			parent, ok := strings.CutSuffix(full, suffix)
			return ok && strings.HasSuffix(parent, "/")
		})
}

// backupPatterns match the names that editors, file managers and people give to copies. The groups form the original name.
var backupPatterns = sync.OnceValue(func() []*regexp.Regexp {
	const mark = `(?:~\d*~?|[._-](?:bak|backup|bkp|old|orig|save|copy|tmp)\d*|[._ -]\d+| - [^.]+| ?\([^()]*\)|` +
		` (?:copy|kopie|copie|copia|cópia|копия)| ?(?:的?副本|のコピー|복사본))`
	return []*regexp.Regexp{
		regexp.MustCompile(`^\.(.+)\.sw[a-p]$`),
		regexp.MustCompile(`^#(.+)#$`),
		regexp.MustCompile(`^copy (?:\(\d+\) )?of (.+)$`),
		regexp.MustCompile(`^(.+?)` + mark + `$`),
		regexp.MustCompile(`^(.+?)` + mark + `(\.[^.]+)$`),
	}
})

// trimBackupMark removes one mark of a backup copy from a folded name, if it has one.
func trimBackupMark(base string) string {
	for _, pattern := range backupPatterns() {
		if groups := pattern.FindStringSubmatch(base); groups != nil {
			return strings.Join(groups[1:], "")
		}
	}
	return base
}

// FoldPath maps all the spellings that some file system treats as one path to one string: any letter case and
// Unicode form, invisible characters (macOS), and a trailing dot, space or stream (Windows).
func FoldPath(name string) string {
	if isFoldedExceptCase(name) {
		return strings.ToLower(name)
	}
	visible := strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII && unicode.Is(unicode.Cf, r) {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, norm.NFC.String(filepath.ToSlash(name)))
	components := strings.Split(visible, "/")
	for i, component := range components {
		component, _, _ = strings.Cut(component, ":$")
		if trimmed := strings.TrimRight(component, ".: "); trimmed != "" {
			components[i] = trimmed
		}
	}
	return strings.Join(components, "/")
}

// isFoldedExceptCase reports whether name is ASCII, with no backslash or colon, and no component ends in a dot or a space.
func isFoldedExceptCase(name string) bool {
	for i := range len(name) {
		c, isLast := name[i], i == len(name)-1 || name[i+1] == '/'
		if c > unicode.MaxASCII || c == '\\' || c == ':' || isLast && (c == '.' || c == ' ') {
			return false
		}
	}
	return true
}

// IsSecret reports whether rel is secret by its name, given that its parent directory is not.
func (d *Directory) IsSecret(rel string) bool {
	folded := FoldPath(d.absolutePath(rel))
	return isSecretPath(folded) || slices.ContainsFunc(d.foldedHidden, func(hidden string) bool { return IsWithin(folded, hidden) })
}

// hidePaths makes paths secret whatever their names. It fails if the workspace is within a secret directory.
func (d *Directory) hidePaths(paths []string) error {
	paths = slices.Clone(paths)
	// The cache holds local models, and determines which interpreter runs and what it may read.
	if cache, err := os.UserCacheDir(); err == nil {
		paths = append(paths, filepath.Join(cache, "errand"))
	}
	// These are often links, for example into a repository of dotfiles.
	for _, name := range append(listHomeCredentials(), d.absolutePath(".env"), d.absolutePath(".git")) {
		if _, err := os.Readlink(name); err == nil {
			paths = append(paths, name)
		}
	}
	for _, name := range paths {
		if name != "" {
			d.foldedHidden = append(d.foldedHidden, traceLinks(name)...)
		}
	}
	dir := FoldPath(d.realPath)
	if slices.ContainsFunc(d.foldedHidden, func(hidden string) bool { return IsWithin(dir, hidden) }) ||
		slices.ContainsFunc(credentialPaths, func(suffix string) bool { return strings.Contains(dir+"/", "/"+suffix+"/") }) {
		return &accessError{"the workspace " + d.configuredPath + " is within a directory of secrets; choose another", syscall.EACCES, ErrSecret}
	}
	d.hiddenPaths = paths
	return nil
}

func listHomeCredentials() (paths []string) {
	if home, err := os.UserHomeDir(); err == nil {
		for _, name := range credentialPaths {
			paths = append(paths, filepath.Join(home, name))
		}
	}
	return paths
}

// traceLinks returns the folded paths of each symbolic link that name passes through, and of its target, which need not exist.
func traceLinks(name string) (paths []string) {
	name, _ = filepath.Abs(name)
	for range maxLinks {
		link, rest := splitAtFirstLink(name)
		target, err := os.Readlink(link)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(link), target)
		}
		paths, name = append(paths, FoldPath(link)), filepath.Join(target, rest)
	}
	if longName, err := filepath.EvalSymlinks(name); err == nil { // expands Windows short names
		name = longName
	}
	return append(paths, FoldPath(name))
}

func splitAtFirstLink(absolute string) (link, rest string) {
	for i := 1; i <= len(absolute); i++ {
		if i == len(absolute) || os.IsPathSeparator(absolute[i]) {
			if _, err := os.Readlink(absolute[:i]); err == nil {
				return absolute[:i], absolute[i:]
			}
		}
	}
	return "", ""
}

var privateKeyPattern = sync.OnceValue(func() *regexp.Regexp {
	const pem = `-----BEGIN [A-Z ]*PRIVATE KEY`
	return regexp.MustCompile(`^\x{FEFF}?\s*(` + pem + `|PuTTY-User-Key-File-|\{[^{]*"private_key":\s*"` + pem + `)`)
})

// checkContent fails if rel is a private key or a hard link to a secret. It leaves other errors to the operation.
func (d *Directory) checkContent(rel string) error {
	file, _, err := d.OpenFile(rel, os.O_RDONLY)
	if err == nil {
		file.Close()
	} else if errors.Is(err, ErrSecret) {
		return err
	}
	return nil
}

func (d *Directory) hasSecretContent(file *os.File, info fs.FileInfo) bool {
	if info.IsDir() {
		return false
	}
	head := make([]byte, min(info.Size(), 1024))
	n, _ := file.ReadAt(head, 0)
	mayBeKey := bytes.Contains(head[:n], []byte("PRIVATE KEY")) || bytes.Contains(head[:n], []byte("PuTTY"))
	return mayBeKey && privateKeyPattern().Match(head[:n]) || d.isHardLinkToSecret(info)
}

// An inode identifies a file on this machine.
type inode struct {
	device int64
	number uint64
}

// A secretInodeCache holds the inodes of the secrets that had several hard links at searchTime.
type secretInodeCache struct {
	searchTime time.Time
	inodes     map[inode]bool
}

// timestampLag is how far a file's timestamps may lag behind the clock.
const timestampLag = 20 * time.Millisecond

// isHardLinkToSecret repeats its search only for a file that may have gained a link since the last one.
func (d *Directory) isHardLinkToSecret(info fs.FileInfo) bool {
	id, linkCount, changeTime := identifyFile(info)
	if linkCount < 2 {
		return false
	}
	cache := &d.journal.secretInodes
	if changeTime.After(cache.searchTime.Add(-timestampLag)) && changeTime.Before(time.Now()) || cache.inodes == nil {
		cache.searchTime, cache.inodes = time.Now(), d.searchSecretInodes()
	}
	return cache.inodes[id]
}

func (d *Directory) searchSecretInodes() map[inode]bool {
	inodes := map[inode]bool{}
	addInode := func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil
		}
		if info, err := entry.Info(); err == nil && !info.IsDir() {
			if id, linkCount, _ := identifyFile(info); linkCount > 1 {
				inodes[id] = true
			}
		}
		return nil
	}
	_ = d.Walk(".", func(rel string, _ fs.DirEntry, err error) error {
		if err == nil && d.IsSecret(rel) {
			_ = filepath.WalkDir(d.absolutePath(rel), addInode)
			return fs.SkipDir
		}
		return nil
	})
	for _, name := range append(listHomeCredentials(), d.hiddenPaths...) {
		if target, err := filepath.EvalSymlinks(name); err == nil && !IsWithin(d.realPath, target) {
			_ = filepath.WalkDir(target, addInode)
		}
	}
	return inodes
}

// checkDirectoryMove fails if the directory from contains a secret, or would contain one as to.
func (d *Directory) checkDirectoryMove(from, to string) error {
	secretError := &accessError{from + " holds a protected secret, so it cannot be renamed; move its other files one by one", syscall.EACCES, ErrSecret}
	for _, hidden := range d.foldedHidden {
		if IsWithin(hidden, FoldPath(d.absolutePath(from))) {
			return secretError
		}
	}
	err := d.Walk(from, func(rel string, _ fs.DirEntry, err error) error {
		if err == nil && (d.IsSecret(rel) || d.IsSecret(to+rel[len(from):])) {
			return secretError
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return WrapError(from, err)
}
