"""A small file for each row of the table, made from its producer's description by other libraries.

Each builder saves (5, 7, 4) int16 samples in a folder, and returns the path to open.
"""

import struct

import h5py
import numpy as np
import rasterio
import rasterio.shutil
import tifffile
import zarr
from PIL import Image
from scipy.io import netcdf_file, savemat

CENTRES = [400.0, 900.0, 1400.0, 2000.0]
GRID = (30.0, 0.0, 600000.0, 0.0, -30.0, 5200000.0)
UTM_32N = 32632


def planes(samples):
    return samples.transpose(2, 0, 1)


def save_tiff(path, samples, **options):
    rows, cols, bands = samples.shape
    options = {"crs": UTM_32N, "transform": rasterio.Affine(*GRID), **options}
    with rasterio.open(
        path, "w", "GTiff", cols, rows, bands, dtype=samples.dtype, **options
    ) as tif:
        tif.write(planes(samples))
    return path


def save_matlab_73(path, variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in variables.items():
            file[name] = np.atleast_2d(values).T
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    return path


def envi_header(samples, *more):
    rows, cols, bands = samples.shape
    size = [f"lines = {rows}", f"samples = {cols}", f"bands = {bands}"]
    centres = f"wavelength = {{{', '.join(map(str, CENTRES))}}}"
    return "\n".join(["ENVI", *size, "data type = 2", "interleave = bsq", centres, *more])


def dlr_xml(path, root, band, tags):
    """``tags`` are those of the width, the gain and the offset."""
    values = zip(tags, (7, 0.0001, 0), strict=True)
    rest = "".join(f"<{tag}>{value}</{tag}>" for tag, value in values)
    bands = "".join(
        f'<{band} number="{n}">'
        f"<wavelengthCenterOfBand>{centre}</wavelengthCenterOfBand>{rest}</{band}>"
        for n, centre in enumerate(CENTRES, 1)
    )
    path.write_text(
        f'<?xml version="1.0" encoding="UTF-8"?><{root}><specific>'
        f"<bandCharacterisation>{bands}</bandCharacterisation></specific></{root}>"
    )
    return path


def enmap_xml(path):
    return dlr_xml(path, "level_X", "bandID", ("FWHMOfBand", "GainOfBand", "OffsetOfBand"))


def ome_zarr(folder, samples):
    root = zarr.open_group(path := folder / "a.ome.zarr", mode="w", zarr_format=2)
    for name, level in (("0", samples), ("1", samples[::2, ::2])):
        stored = planes(level)[None, :, None]
        root.create_array(name, shape=stored.shape, dtype=stored.dtype)[...] = stored
    kinds = {"t": "time", "lambda": "channel", "z": "space", "y": "space", "x": "space"}
    axes = [{"name": name, "type": kind} for name, kind in kinds.items()]
    root.attrs["multiscales"] = [{"axes": axes, "datasets": [{"path": "0"}, {"path": "1"}]}]
    return path


def band_folder(folder, samples):
    (path := folder / "bands").mkdir()
    for plane, centre in zip(planes(samples), CENTRES, strict=True):
        Image.fromarray(plane.astype("u2")).save(path / f"toy_{centre:.0f}nm.png")
    return path


def desis(folder, samples):
    tags = ("wavelengthWidthOfBand", "gainOfBand", "offsetOfBand")
    dlr_xml(folder / "DESIS-HSI-L2A-METADATA.xml", "hsi_doc", "band", tags)
    (folder / "DESIS-HSI-L2A-SPECTRAL_IMAGE.hdr").write_text(envi_header(samples))
    save_tiff(folder / "DESIS-HSI-L2A-QL_QUALITY-2.tif", samples * 0)
    return save_tiff(folder / "DESIS-HSI-L2A-SPECTRAL_IMAGE.tif", samples)


def enmap(folder, samples):
    """Level 1B, renamed as some archives deliver it."""
    save_tiff(folder / "SPECTRAL_IMAGE_VNIR.TIF", samples[..., :1])
    save_tiff(folder / "SPECTRAL_IMAGE_SWIR.TIF", samples[..., 1:])
    save_tiff(folder / "QL_VNIR.TIF", samples[..., :3])
    return enmap_xml(folder / "METADATA.XML")


def gaofen(folder, samples):
    (folder / "GF5_AHSI_Spectralresponse_VNIR.raw").write_text("400,4.4\n")
    (folder / "GF5_AHSI_Spectralresponse_SWIR.raw").write_text("900,8\n1400,8\n2000,8\n\n")
    save_tiff(folder / "GF5_AHSI_E109.5_SW.geotiff", samples[..., 1:])
    return save_tiff(folder / "GF5_AHSI_E109.5_VN.geotiff", samples[..., :1])


def envi(folder, samples):
    planes(samples).tofile(folder / "a.dat")
    (path := folder / "a.hdr").write_text(envi_header(samples))
    return path


def matlab_73(folder, samples):
    return save_matlab_73(folder / "a.mat", {"Y": samples, "wavelength": CENTRES})


def matlab(folder, samples):
    savemat(path := folder / "a.mat", {"Y": samples, "wavelength": CENTRES}, do_compression=True)
    return path


def emit(folder, samples):
    import netCDF4

    with netCDF4.Dataset(path := folder / "EMIT_L2A_RFL.nc", "w") as file:
        names = ("downtrack", "crosstrack", "bands")
        axes = [file.createDimension(*axis) for axis in zip(names, samples.shape, strict=True)]
        file.setncatts({"geotransform": np.arange(6.0), "spatial_ref": "WGS 84"})
        file.setncatts({f"key{n}": "text" for n in range(30)})
        file.createVariable("reflectance", "f4", axes, zlib=True, fill_value=-9999)[:] = samples
        bands = file.createGroup("sensor_band_parameters")
        lists = {"wavelengths": CENTRES, "fwhm": 8.5, "good_wavelengths": [1, 1, 0, 1]}
        for name, values in lists.items():
            bands.createVariable(name, "f4", axes[2:])[:] = values
        bands["wavelengths"].units = "nm"
        file.createGroup("location").createVariable("lat", "f8", axes[:2])[:] = samples[..., 0]
    return path


def pace(folder, samples):
    import netCDF4

    with netCDF4.Dataset(path := folder / "PACE_OCI.L1B.nc", "w") as file:
        swath = [file.createDimension("scans", 5), file.createDimension("pixels", 7)]
        lists, data = map(file.createGroup, ("sensor_band_parameters", "observation_data"))
        for name, bands in (("blue", slice(0, 1)), ("red", slice(1, 2)), ("SWIR", slice(2, 4))):
            axis = file.createDimension(f"{name}_bands", len(CENTRES[bands]))
            lists.createVariable(f"{name}_wavelength", "f4", [axis])[:] = CENTRES[bands]
            cube = data.createVariable(f"rhot_{name}", "f4", [axis, *swath], fill_value=-32767)
            cube[:], cube.valid_max = planes(samples)[bands], np.float32(1000)
            data.createVariable(f"qual_{name}", "u1", [axis, *swath])[:] = 0
    return path


def prisma(folder, samples, level="L2D", codes=None):
    """Each detector runs from long wavelengths to short, and has an empty band of nines."""

    def detectors(cube, empty):
        empty = np.full(cube.shape[:2], empty)
        vnir, swir = [empty, cube[..., 1], cube[..., 0]], [cube[..., 3], cube[..., 2], empty]
        return {"VNIR": np.stack(vnir, 1), "SWIR": np.stack(swir, 1)}

    with h5py.File(path := folder / "PRS.he5", "w") as file:
        fields = file.create_group(f"HDFEOS/SWATHS/PRS_{level}_HCO/Data Fields")
        for name, cube in detectors(samples, 9).items():
            fields[f"{name}_Cube"] = cube.astype("u2")
        for name, cube in detectors(samples * 0 if codes is None else codes, 0).items():
            fields[f"{name}_PIXEL_{'SAT' if level == 'L1' else 'L2'}_ERR_MATRIX"] = cube.astype(
                "u1"
            )
        file.attrs.update(List_Cw_Vnir=[0, 900, 400], List_Cw_Swir=[2000, 1400, 0])
        file.attrs.update(List_Fwhm_Vnir=[0, 12, 10], List_Fwhm_Swir=[9, 11, 0])
        if level == "L1":
            file.attrs.update(ScaleFactor_Vnir=100, ScaleFactor_Swir=50)
            file.attrs.update(Offset_Vnir=0, Offset_Swir=-1)
        else:
            file.attrs.update(L2ScaleVnirMin=0, L2ScaleVnirMax=655.35)
            file.attrs.update(L2ScaleSwirMin=1, L2ScaleSwirMax=1311.7, Epsg_Code=UTM_32N)
            file.attrs.update(Product_ULcorner_easting=600015, Product_ULcorner_northing=5199985)
    return path


def neon(folder, samples):
    with h5py.File(path := folder / "NEON_reflectance.h5", "w") as file:
        site = file.create_group("SJER/Reflectance")
        site["Reflectance_Data"] = samples
        site["Reflectance_Data"].attrs.update(Data_Ignore_Value=-9999.0, Scale_Factor=10000.0)
        site["Metadata/Ancillary_Imagery/Weather_Quality_Indicator"] = samples[..., :3]
        site["Metadata/Spectral_Data/Wavelength"] = CENTRES
        site["Metadata/Coordinate_System/EPSG Code"] = str(UTM_32N)
        site["Metadata/Coordinate_System/Map_Info"] = (
            "UTM,  1.000,  1.000,  600000.00,  5200000.0,  30.0,  30.0,  32,  North,  WGS-84,  "
            "units=Meters, 0"
        )
    return path


def tanager(folder, samples):
    with h5py.File(path := folder / "ortho_sr_hdf5.h5", "w") as file:
        grid = file.create_group("HDFEOS/GRIDS/HYP")
        grid.attrs["epsg_code"] = UTM_32N
        for name in ("surface_reflectance", "surface_reflectance_uncertainty"):
            grid[f"Data Fields/{name}"] = planes(samples).astype("f4")
            grid[f"Data Fields/{name}"].attrs.update(wavelengths=CENTRES, wavelengths_units="nm")
        file["HDFEOS INFORMATION/StructMetadata.0"] = np.bytes_(
            "\tUpperLeftPointMtrs=(600000.000000,5200000.000000)\n"
            "\tLowerRightMtrs=(600210.000000,5199850.000000)\n"
        )
    return path


def hyperspy(folder, samples):
    """A stack of images, whose one navigation axis holds the bands."""
    with h5py.File(path := folder / "a.hspy", "w") as file:
        file.attrs["file_format"] = "HyperSpy"
        signal = file.create_group("Experiments/A map")
        signal["data"], signal["axis-0/axis"] = planes(samples), CENTRES
        for axis in range(3):
            signal.require_group(f"axis-{axis}").attrs.update(navigate=axis == 0, units="nm")
    return path


def hdf5(folder, samples):
    """As Delmic's microscopes save it: five axes, beside a survey image and a preview."""
    with h5py.File(path := folder / "a.h5", "w") as file:
        file["Preview/Image"] = np.zeros((20, 20, 3), "u1")
        file["Acquisition0/Image"] = np.zeros((1, 1, 1, 20, 20), "u2")
        file["Acquisition1/Image"] = planes(samples)[:, None, None]
        file["Acquisition1/DimensionScaleC"] = np.divide(CENTRES, 1e9)
        image, scale = file["Acquisition1/Image"], file["Acquisition1/DimensionScaleC"]
        scale.attrs["UNIT"] = "m"
        image.dims[0].attach_scale(scale)
        for axis, label in zip(image.dims, "CTZYX", strict=True):
            axis.label = label
        image.attrs["CLASS"] = np.bytes_("IMAGE")
    return path


def classic_netcdf(folder, samples):
    with netcdf_file(path := folder / "a.nc", "w") as file:
        for name, size in zip(("time", "wavelength", "y", "x"), (None, 4, 5, 7), strict=True):
            file.createDimension(name, size)
        file.createVariable("r", "i2", ("time", "wavelength", "y", "x"))[0] = planes(samples)
        file.createVariable("wavelength", "f4", ["wavelength"])[:] = CENTRES
    return path


def tiff_stack(folder, samples):
    options = {"ome": True, "metadata": {"axes": "CYX"}, "photometric": "minisblack"}
    tifffile.imwrite(path := folder / "a.ome.tif", planes(samples), **options)
    return path


def zeiss(folder, samples):
    """Without the private tag, which no library writes."""
    return save_tiff(folder / "a.lsm", samples)


def geotiff(folder, samples):
    """As Pixxel delivers it, with the wavelengths in a header that calls it ENVI."""
    header = envi_header(samples, "file type = ENVI Standard", "data ignore value = 0")
    (folder / "FF01_L2A.hdr").write_text(header)
    save_tiff(folder / "FF01_L2A_mask.tif", samples * 0)
    return save_tiff(folder / "FF01_L2A.tif", samples)


def npy(folder, samples):
    np.save(path := folder / "a.npy", samples[None])
    return path


def erdas(folder, samples, endian="<", magic=b"HEAD74", kind="i"):
    header = struct.pack(f"{endian}6s2h6x2{kind}", magic, 2, 4, 7, 5).ljust(128, b"\0")
    stored = samples.transpose(0, 2, 1).astype(endian + "i2")
    (path := folder / "a.lan").write_bytes(header + stored.tobytes())
    return path


def pds(folder, samples, instrument="OTHER", quote='"'):
    samples.transpose(0, 2, 1).astype("<f4").tofile(path := folder / "frt.img")
    (folder / "frt.lbl").write_text(
        f"PDS_VERSION_ID = PDS3\nINSTRUMENT_ID = {instrument}\n^IMAGE = {quote}frt.img{quote}\n"
        "RECORD_TYPE = FIXED_LENGTH\nRECORD_BYTES = 28\nOBJECT = IMAGE\nLINES = 5\n"
        "LINE_SAMPLES = 7\nSAMPLE_TYPE = PC_REAL\nSAMPLE_BITS = 32\nBANDS = 4\n"
        "BAND_STORAGE_TYPE = LINE_INTERLEAVED\nEND_OBJECT = IMAGE\nEND\n"
    )
    return path


def crism(folder, samples):
    return pds(folder, samples, "CRISM", quote="")


def jpeg_2000(folder, samples):
    (folder / ".source").mkdir()
    source = save_tiff(folder / ".source" / "a.tif", samples)
    rasterio.shutil.copy(
        source, path := folder / "a.jp2", "JP2OpenJPEG", reversible=True, quality=100
    )
    return path


# By the name of the row: the builder, whether the file has wavelengths and a map, and the name of
# its default output. A picture is no cube, and is tested as a mask.
BUILDERS = {
    "Zarr": (ome_zarr, "", "a.ome_denoised.zarr"),
    "band folder": (band_folder, "wavelengths", "bands_denoised.tif"),
    "DESIS": (desis, "wavelengths map", "DESIS-HSI-L2A-SPECTRAL_IMAGE_denoised.tif"),
    "EnMAP": (enmap, "wavelengths map", "SPECTRAL_IMAGE_denoised.TIF"),
    "Gaofen-5": (gaofen, "wavelengths map", "GF5_AHSI_E109.5_denoised.geotiff"),
    "ENVI": (envi, "wavelengths", "a_denoised.hdr"),
    "MATLAB 7.3": (matlab_73, "wavelengths", "a_denoised.mat"),
    "MATLAB": (matlab, "wavelengths", "a_denoised.mat"),
    "EMIT": (emit, "wavelengths", "EMIT_L2A_RFL_denoised.nc"),
    "PACE": (pace, "wavelengths", "PACE_OCI.L1B_denoised.nc"),
    "PRISMA": (prisma, "wavelengths map", "PRS_denoised.he5"),
    "NEON": (neon, "wavelengths map", "NEON_reflectance_denoised.h5"),
    "Tanager": (tanager, "wavelengths map", "ortho_sr_hdf5_denoised.h5"),
    "HyperSpy": (hyperspy, "wavelengths", "a_denoised.hspy"),
    "HDF5": (hdf5, "wavelengths", "a_denoised.h5"),
    "NetCDF": (classic_netcdf, "wavelengths", "a_denoised.nc"),
    "TIFF stack": (tiff_stack, "", "a.ome_denoised.tif"),
    "Zeiss LSM": (zeiss, "map", "a_denoised.tif"),
    "GeoTIFF": (geotiff, "wavelengths map", "FF01_L2A_denoised.tif"),
    "NumPy": (npy, "", "a_denoised.npy"),
    "ERDAS": (erdas, "", "a_denoised.hdr"),
    "CRISM": (crism, "", "frt_denoised.hdr"),
    "GDAL": (jpeg_2000, "map", "a_denoised.tif"),
}
