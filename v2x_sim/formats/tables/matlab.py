"""A script that writes a MATLAB file's numeric variables to standard output, as .npz.

It runs in a subprocess because SciPy's reader crashes on some corrupt files.
"""

import io
import math
import sys
import zipfile

import numpy as np

NUMERIC_CLASSES = ("double", "single", "int", "uint", "logical")


def convert_to_npz(path: str, max_value_count: int) -> bytes:
    """Return an .npz archive. Raises ValueError above `max_value_count` values in total."""
    from scipy.io import loadmat, matlab, whosmat

    if matlab.matfile_version(path)[0] == 2:
        raise ValueError("it is in the -v7.3 format, so use save -v7")
    shapes = {
        name: shape
        for name, shape, matlab_class in whosmat(path)
        if matlab_class.startswith(NUMERIC_CLASSES)
    }
    if sum(map(math.prod, shapes.values())) > max_value_count:
        raise ValueError(f"it has more than {max_value_count:,} values, which is the limit")
    variables = loadmat(path, variable_names=list(shapes))
    with io.BytesIO() as file:
        with zipfile.ZipFile(file, "w") as archive:  # numpy.savez reserves some names
            for name in shapes:
                with archive.open(name, "w") as member:
                    np.save(member, np.asarray(variables[name]), allow_pickle=False)
        return file.getvalue()


if __name__ == "__main__":
    sys.stdout.buffer.write(convert_to_npz(sys.argv[1], int(sys.argv[2])))
