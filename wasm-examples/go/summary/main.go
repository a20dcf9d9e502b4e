// Prints the count and the mean of the numbers in its arguments, as JSON.
package main

import (
	"encoding/json"
	"log"
	"os"
	"strconv"
)

func main() {
	words := os.Args[1:]
	if len(words) == 0 {
		log.Fatal("give some numbers")
	}
	sum := 0.0
	for _, word := range words {
		number, err := strconv.ParseFloat(word, 64)
		if err != nil {
			log.Fatal(err)
		}
		sum += number
	}
	summary := map[string]any{"count": len(words), "mean": sum / float64(len(words))}
	if err := json.NewEncoder(os.Stdout).Encode(summary); err != nil {
		log.Fatal(err)
	}
}
