;; A wasi:http handler for tests. It prints the state in which a request finds it, changes all of
;; that state, and answers 200. The first letter of the path makes it do more:
;;   g  grows its memory as far as it may, and answers 200 plus the pages that it then has
;;   s  grows its memory by two pages    e  changes its table    t  traps
;;   p  traps unless the word after the end of its memory can be read, and is zero
(module
  (import "wasi:cli/stdout@0.2.10" "get-stdout" (func $stdout (result i32)))
  (import "wasi:io/streams@0.2.10" "[method]output-stream.blocking-write-and-flush"
    (func $write (param i32 i32 i32 i32)))
  (import "wasi:http/types@0.2.10" "[method]incoming-request.path-with-query"
    (func $path (param i32 i32)))
  (import "wasi:http/types@0.2.10" "[constructor]fields" (func $fields (result i32)))
  (import "wasi:http/types@0.2.10" "[constructor]outgoing-response"
    (func $response (param i32) (result i32)))
  (import "wasi:http/types@0.2.10" "[method]outgoing-response.set-status-code"
    (func $status (param i32 i32) (result i32)))
  (import "wasi:http/types@0.2.10" "[static]response-outparam.set"
    (func $send (param i32 i32 i32 i32 i64 i32 i32 i32 i32)))
  (memory (export "memory") 1)
  (table $table 1 funcref)
  (global $count (mut i32) (i32.const 0))
  (data (i32.const 0) "data=0 blank=? global=? table=? pages=? grown=? handle=?\n")
  (elem declare func $digit)

  (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32) (i32.const 1024))
  (func $digit (param $at i32) (param $value i32)
    (i32.store8 (local.get $at) (i32.add (i32.const 48) (local.get $value))))
  (func $fill (param $page i32)
    (memory.fill (i32.mul (local.get $page) (i32.const 65536)) (i32.const 1)
      (i32.mul (i32.sub (memory.size) (local.get $page)) (i32.const 65536))))

  (func (export "wasi:http/incoming-handler@0.2.10#handle") (param $request i32) (param $reply i32)
    (local $out i32) (local $letter i32) (local $response i32)
    (local.set $out (call $stdout))
    (call $digit (i32.const 13) (i32.load8_u (i32.const 60000)))
    (call $digit (i32.const 22) (global.get $count))
    (call $digit (i32.const 30) (i32.eqz (ref.is_null (table.get $table (i32.const 0)))))
    (call $digit (i32.const 38) (memory.grow (i32.const 1)))
    (call $digit (i32.const 46) (i32.load8_u (i32.const 131071)))
    (call $digit (i32.const 55) (local.get $out))
    (call $write (local.get $out) (i32.const 0) (i32.const 57) (i32.const 512))

    ;; The handles of the request and of stdout stay open.
    (call $digit (i32.const 5) (i32.const 1))
    (i32.store8 (i32.const 60000) (i32.const 1))
    (global.set $count (i32.const 1))
    (call $path (local.get $request) (i32.const 512))
    (local.set $letter (i32.load8_u (i32.const 1025)))
    (local.set $response (call $response (call $fields)))
    (if (i32.eq (local.get $letter) (i32.const 0x67)) (then
      (loop $more (br_if $more (i32.ne (memory.grow (i32.const 1)) (i32.const -1))))
      (drop (call $status (local.get $response) (i32.add (i32.const 200) (memory.size))))))
    (if (i32.eq (local.get $letter) (i32.const 0x73)) (then (drop (memory.grow (i32.const 2)))))
    (if (i32.eq (local.get $letter) (i32.const 0x65))
      (then (table.set $table (i32.const 0) (ref.func $digit))))
    (if (i32.eq (local.get $letter) (i32.const 0x70))
      (then (if (i32.load (i32.const 131072)) (then unreachable))))
    (call $fill (i32.const 1))
    (if (i32.eq (local.get $letter) (i32.const 0x74)) (then unreachable))
    (call $send (local.get $reply) (i32.const 0) (local.get $response) (i32.const 0) (i64.const 0)
      (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0))))
