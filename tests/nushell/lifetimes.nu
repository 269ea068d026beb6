use std assert
use checks.nu *

def is-running [] { (plugin list | where name == frit).0.pid != null }

# The plugin is set to stop after 100 ms of idleness, but not while a value lives.
do {
  let a = [1 2] | frit from-nu
  sleep 500ms
  let b = $a
  do { let c = $b | frit cast f64; let d = [$a $a] }
  $a + $b | is [2.0 4.0]
  1..40 | par-each {|i| 1..$i | each {|k| $a | frit scale $k | frit sum } | frit from-nu | frit sum } | math sum | is 34440.0

  let before = in-use
  for i in 1..10000 { $a * $i | ignore }
  sleep 100ms
  assert ((in-use) <= $before)

  plugin stop frit
  fails "before the frit plugin restarted" { $a | frit sum }
  let fresh = [7] | frit from-nu
  fails "before the frit plugin restarted" { $fresh + $a }
  $fresh | is [7.0]
}
for _ in 1..100 { if not (is-running) { break }; sleep 100ms }
assert not (is-running)
