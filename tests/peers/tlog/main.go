// Checks a journal's checkpoint and proofs with the code behind Go's checksum database.
// It reads a JSON case on standard input, and exits 1 with the reason if anything disagrees.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

type input struct {
	Key         string
	Checkpoint  string
	Envelopes   []string
	Inclusion   map[int64]tlog.RecordProof
	Consistency map[int64]tlog.TreeProof
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	var in input
	if err := json.NewDecoder(os.Stdin).Decode(&in); err != nil {
		log.Fatal(err)
	}
	verifier := must(note.NewVerifier(in.Key))
	opened := must(note.Open([]byte(in.Checkpoint), note.VerifierList(verifier)))

	var stored []tlog.Hash
	hashes := tlog.HashReaderFunc(func(indexes []int64) (found []tlog.Hash, err error) {
		for _, index := range indexes {
			found = append(found, stored[index])
		}
		return found, nil
	})
	for seq, envelope := range in.Envelopes {
		stored = append(stored, must(tlog.StoredHashes(int64(seq), []byte(envelope), hashes))...)
	}
	size := int64(len(in.Envelopes))
	root := must(tlog.TreeHash(size, hashes))
	if want := []string{verifier.Name(), fmt.Sprint(size), root.String(), ""}; !slices.Equal(strings.Split(opened.Text, "\n"), want) {
		log.Fatalf("the checkpoint is not over these records: want %q", want)
	}

	for seq, proof := range in.Inclusion {
		if err := tlog.CheckRecord(proof, size, root, seq, tlog.RecordHash([]byte(in.Envelopes[seq]))); err != nil {
			log.Fatalf("inclusion of %d: %v", seq, err)
		}
	}
	for oldSize, proof := range in.Consistency {
		if err := tlog.CheckTree(proof, size, root, oldSize, must(tlog.TreeHash(oldSize, hashes))); err != nil {
			log.Fatalf("consistency from %d: %v", oldSize, err)
		}
	}
	fmt.Println(size, len(in.Inclusion), len(in.Consistency))
}
