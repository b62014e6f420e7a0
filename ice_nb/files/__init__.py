"""Reading and writing the files that radio data comes in."""

from ice_nb.files.formats import IQ_TYPES as IQ_TYPES
from ice_nb.files.reading import MAX_VALUES as MAX_VALUES
from ice_nb.files.reading import open_recording as open_recording
from ice_nb.files.reading import read_array as read_array
from ice_nb.files.reading import variables as variables
from ice_nb.files.writing import OUTPUTS as OUTPUTS
from ice_nb.files.writing import write_arrays as write_arrays
