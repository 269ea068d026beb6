# The first results are those of the built-in `matrix` of Nu 0.115.1.
use checks.nu *

let a = [[1 2 3] [4 5 6]] | frit from-nu
$a | frit multiply ($a | frit transpose) | is [[14.0 32.0] [32.0 77.0]]
$a | frit multiply ($a | frit transpose) --swap | is [[17.0 22.0 27.0] [22.0 29.0 36.0] [27.0 36.0 45.0]]
fails "inner extents differ" { $a | frit multiply $a }
$a | frit add 1 | is [[2.0 3.0 4.0] [5.0 6.0 7.0]]
$a | frit subtract ([[1 1 2]] | frit from-nu) --broadcast | is [[0.0 1.0 1.0] [3.0 4.0 4.0]]
fails "--broadcast" { $a | frit subtract ([[1 1 2]] | frit from-nu) }
$a | frit reshape 3 2 | is [[1.0 2.0] [3.0 4.0] [5.0 6.0]]
$a | frit sum --axis 1 | is [6.0 15.0]
$a | frit max -a 0 | is [4.0 5.0 6.0]
$a | frit mean | is 3.5
$a | frit get-row 1 | is [4.0 5.0 6.0]
$a | frit get-col 2 | is [3.0 6.0]
$a | frit set-col 0 [7 8] | is [[7.0 2.0 3.0] [8.0 5.0 6.0]]
$a | frit into-nu --as-records | is [[col0 col1 col2]; [1.0 2.0 3.0] [4.0 5.0 6.0]]
$a * $a | is [[1.0 4.0 9.0] [16.0 25.0 36.0]]
$a.1 | is [4.0 5.0 6.0]
[$a.shape $a.ndim $a.size] | is [[2 3] 2 6]
$a == $a | is true

$a | frit set-row 1 ($a.0 | frit from-nu) | is [[1.0 2.0 3.0] [1.0 2.0 3.0]]
$a | frit reshape --flatten | is [1.0 2.0 3.0 4.0 5.0 6.0]
($a + $a - 1) / 2 | is [[0.5 1.5 2.5] [3.5 4.5 5.5]]
[($a != $a) ($a == ($a + 1)) ($a == ($a | frit transpose)) $a.dtype $a.device $a.1.2] | is [false false false f64 $env.FRIT_DEVICE 6.0]
$a == [a b] | is false
[3 1 5] | each {|n| $n | frit from-nu } | sort | first | is 1.0
fails "frit cast" { $a | frit cast i32 | frit set-row 0 ($a.0 | frit from-nu) }
fails "no row 2" { $a.2 }
fails "no column 3" { $a | frit get-col 3 }
fails "has no 'rank'" { $a.rank }
fails "expected [3]" { $a | frit set-row 0 [1 2] }

let b = [[1 2] [3 4]] | frit from-nu
$b | frit multiply $b | frit scale 0.5 | frit sum --axis 0 | is [11.0 16.0]
$b | frit multiply (frit identity 2) $b $b --multall | is [[37.0 54.0] [81.0 118.0]]
fails "--multall" { $b | frit multiply $b $b }
fails "frit scale" { $b | frit multiply 2 }

let gaps = [[NaN 2] [NaN -1]] | frit from-nu
[($gaps | frit max) ($gaps | frit min)] | is [2.0 -1.0]
$gaps | frit max --axis 0 | frit into-nu | into string | is ["-inf" "2"]
let none = frit zeros 0 2
[($none | frit sum) ($none | frit max) ($none | frit min)] | into string | is ["0" "-inf" "inf"]
$none | frit max --axis 1 | is []
fails "no elements" { $none | frit mean }
