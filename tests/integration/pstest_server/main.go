// Command pstest serves Google's fake Pub/Sub at the address given as its argument.
package main

import (
	"log"
	"os"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"cloud.google.com/go/pubsub/v2/pstest"
)

// ignoreSeek answers Seek with success and does nothing. The fake's own Seek hands the
// subscription every topic's messages without their bodies, and the next pull crashes on them.
type ignoreSeek struct{}

func (ignoreSeek) React(any) (bool, any, error) {
	return true, &pubsubpb.SeekResponse{}, nil
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: pstest 127.0.0.1:PORT")
	}
	seek := pstest.ServerReactorOption{FuncName: "Seek", Reactor: ignoreSeek{}}
	pstest.NewServerWithAddress(os.Args[1], seek)
	select {}
}
