isodata_auto = merit = None
