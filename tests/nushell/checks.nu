use std assert

# A handle or a plain value equals `expected`.
export def is [expected] {
  let given = $in
  let actual = if ($given | describe) == tensor { $given | frit into-nu } else { $given }
  assert equal $actual $expected
}

export def fails [words: string, action: closure] {
  let message = try { do $action; "no error" } catch {|error| $error.debug }
  assert str contains $message $words
}

export def in-use [] { frit devices | get in_use | math sum }
