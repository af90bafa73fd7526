"""Windows DLLs."""

from flavorman._ground.binary.reader import Library, Malformed, Reader

MAGIC = b"MZ"

_MACHINES = {0x8664: "x86_64", 0xAA64: "aarch64", 0x14C: "32-bit x86"}


def read(reader: Reader, path: str) -> Library:
    import pefile

    try:
        with pefile.PE(path, fast_load=True) as image:
            image.parse_data_directories([pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_IMPORT"]])
            machine, is_dll = image.FILE_HEADER.Machine, image.FILE_HEADER.IMAGE_FILE_DLL
            imports = [entry.dll.decode(errors="replace") for entry in getattr(image, "DIRECTORY_ENTRY_IMPORT", ())]
            sections = [(s.Name, s.PointerToRawData, s.SizeOfRawData) for s in image.sections]
            promised_sections = image.FILE_HEADER.NumberOfSections
    except Exception as error:  # pefile lets struct and index errors out on damaged files
        raise Malformed(f"it is a damaged Windows file ({error})") from None
    if not is_dll:
        raise Malformed("it is a Windows program, not a DLL")
    if len(sections) != promised_sections:
        raise Malformed("it is truncated or damaged: some of its sections are missing")
    for _, offset, size in sections:
        reader.require(offset, size, "a section")
    return Library(
        os="windows",
        arch=_MACHINES.get(machine, f"processor type {machine:#x}"),
        soname=None,
        needed=[name.lower() for name in imports],
        search_path=["$ORIGIN"],
        sections={name.rstrip(b"\0").decode(errors="replace"): (offset, size) for name, offset, size in sections},
    )
