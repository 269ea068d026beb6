/* Usage: describe OUTPUT VENDOR [PACKAGE]. Writes the description of a vendor's operators, while building. */
#include <frit/operators.h>
#include <stdio.h>

int main(int count, char** arguments) {
  char* json = NULL;
  if (count < 3) return 2;
  if ((count > 3 && frit_load_packages(arguments[3])) || frit_describe_operators(arguments[2], &json)) {
    fprintf(stderr, "error: %s\n", frit_last_error());
    return 1;
  }
  FILE* file = fopen(arguments[1], "w");
  const bool failed = file == NULL || fputs(json, file) < 0 || fclose(file) != 0;
  if (failed) perror(arguments[1]);
  frit_free(json);
  return failed;
}
