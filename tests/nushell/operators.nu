use std assert
use checks.nu *

let x = [[3 -3] [5 5]] | frit from-nu --dtype f32
$x | frit rms-norm [1 2] --eps 0 | frit round | is [[1.0 -2.0] [1.0 2.0]]
let both = $x | frit add-rms-norm $x
$both | columns | is [y sum]
$both.sum | is [[6.0 -6.0] [10.0 10.0]]
$x | frit clip null 4 | is [[3.0 -3.0] [4.0 4.0]]
$x | frit greater 0 | frit where $x 0 | is [[3.0 0.0] [5.0 5.0]]
$x | frit take [1] --axis 0 | is [[5.0 5.0]]
[$x $x] | frit concat --axis 1 | frit get-row 0 | is [3.0 -3.0 3.0 -3.0]
$x | frit concat $x --axis null | get shape | is [8]
1..3 | frit concat [4 5] | is [1.0 2.0 3.0 4.0 5.0]
($x | frit greater 0 | frit where 0.1 0.2).dtype | is f64
[1 3 2] | frit sort --descending | is [3.0 2.0 1.0]
[1 3 2] | frit top-k --k 1 | get indices | is [1]
frit linspace --start 0 --stop 1 --num 2 --endpoint=false | is [0.0 0.5]
(frit ones --shape [2 32] | frit quantize --dtype q8_0).dtype | is q8_0
$x | frit op multiply $x | is [[9.0 9.0] [25.0 25.0]]
$x | frit op max --axis 1 --keepdims | is [[3.0] [5.0]]
$x | frit assign ($x * 0) | is [[0.0 0.0] [0.0 0.0]]
$x.0 | is [3.0 -3.0]

$x | frit sum --axis [0 1] | is 10.0
$x | frit max --axis [1] | is [3.0 5.0]
$x | frit prod --axis 0 | is [15.0 -15.0]
$x | frit argmax --axis [0] | is [1 1]
$x | frit sort --axis [1] | is [[-3.0 3.0] [5.0 5.0]]
fails "--axis has 2 axes, but argmax takes one" { $x | frit argmax --axis [0 1] }
let made = [
  (frit zeros --shape [2 3]) (frit ones 2 3) (frit randn [2 3]) (frit uniform 2 3) (frit op normal 2 3)
  (frit full 2 3 --fill-value 1) (frit randint 2 3 --low 0 --high 9)
]
$made | each {|each| $each.shape } | uniq | is [[2 3]]
fails "give the extents" { frit ones }
fails "give the extents" { frit ones 2 --shape 2 }
$x | frit quantile 0.5 --axis 0 | is [4.0 1.0]
$x | frit histogram [-5 0 5] | is [1 3]
[0 2 2] | frit bincount --length 3 | is [1 0 2]
$x | frit scatter-add [[1] [1]] 1 --axis 0 | is [[3.0 -3.0] [7.0 7.0]]

fails "take: index 7 is out of range" { $x | frit take [7] --axis 0 }
fails "row 0 of the logits has NaN" { [1.0 NaN] | frit from-nu --dtype f32 | frit sample }
$x | frit sum | is 10.0
fails "is a record" { [{a: 1, b: 2} {b: 4, a: 3}] | frit stack }
fails "expected a pair" { $x | frit pad --pad-width [[1 0 0] [1]] }
fails "no operator called" { $x | frit op absent }
fails "has no --eps" { $x | frit op exp --eps 1 }
fails "too many operands" { $x | frit op exp 1 }
fails "needs --dtype" { $x | frit op astype }
let names = scope commands | where name starts-with "frit " | get name
for operator in ($env.OPERATORS | split row " ") { assert ($"frit ($operator | str replace --all _ -)" in $names) }

let examples = scope commands | where name starts-with frit | get examples | flatten | get example
assert (($examples | length) > 25)
^$nu.current-exe -c ($examples | each {|source| $"do { ($source) } | to json | ignore" } | str join "\n")
