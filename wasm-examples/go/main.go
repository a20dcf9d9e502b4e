// Counts the lines and words of every file under /inputs, and writes the table to /outputs too.
package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
)

func main() {
	var table bytes.Buffer
	err := filepath.WalkDir("/inputs", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := os.ReadFile(path)
		fmt.Fprintf(&table, "%d lines, %d words: %s\n", bytes.Count(text, []byte("\n")), len(bytes.Fields(text)), path)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(table.String())
	if err := os.WriteFile("/outputs/counts.txt", table.Bytes(), 0o644); err != nil {
		log.Fatal(err)
	}
}
