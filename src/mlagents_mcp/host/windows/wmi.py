"""Calls WMI's Win32_Process.Create through COM, as Windows 11 has no wmic and PowerShell is often locked down.

win32com would be shorter, but could not be tested: Wine lacks SpawnInstance_ in the scripting interface that it uses.
"""

import ctypes
import subprocess
import sys
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from ctypes import byref, c_void_p

_CLSID_WBEM_LOCATOR = uuid.UUID("4590f811-1d3a-11d0-891f-00aa004b2e24").bytes_le
_IID_WBEM_LOCATOR = uuid.UUID("dc12a687-737f-11cf-884d-00aa004b2e24").bytes_le

# Indexes into the method tables of IUnknown, IWbemLocator, IWbemServices and IWbemClassObject (wbemcli.h).
_RELEASE = 2
_CONNECT_SERVER = 3
_GET_OBJECT, _EXEC_METHOD = 6, 24
_GET, _PUT, _SPAWN_INSTANCE, _GET_METHOD = 4, 5, 15, 19

_IN_PROCESS_SERVER = 1
_CONNECT_USE_MAX_WAIT = 0x80
_AUTHN_WINNT, _AUTHN_LEVEL_CALL, _IMPERSONATE = 10, 3, 3
_VT_BSTR = 8


class _Variant(ctypes.Structure):
    _fields_ = (
        ("type", ctypes.c_uint16),
        ("reserved", ctypes.c_uint16 * 3),
        ("value", c_void_p),
        ("record", c_void_p),
    )


def create_process(argv: Sequence[str]) -> bool:
    """Has the WMI service start a process as this user. No shell reads the arguments."""
    # COM is set up for each thread, and the caller's may already be set up in another way.
    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(_create, subprocess.list2cmdline(argv)).result() == 0
        except OSError:
            return False


def _create(command_line: str) -> int:
    if sys.platform != "win32":
        raise OSError("This works only on Windows.")
    ole32, oleaut32 = ctypes.OleDLL("ole32"), ctypes.WinDLL("oleaut32")
    oleaut32.SysAllocString.restype = c_void_p
    ole32.CoUninitialize.restype = None
    with ExitStack() as cleanup:

        def text(value: str) -> c_void_p:
            string = c_void_p(oleaut32.SysAllocString(value))
            cleanup.callback(oleaut32.SysFreeString, string)
            return string

        ole32.CoInitializeEx(None, 0)
        cleanup.callback(ole32.CoUninitialize)
        locator, services, process, signature, inputs, outputs = interfaces = [c_void_p() for _ in range(6)]
        for interface in interfaces:
            cleanup.callback(_release, interface)

        ole32.CoCreateInstance(_CLSID_WBEM_LOCATOR, None, _IN_PROCESS_SERVER, _IID_WBEM_LOCATOR, byref(locator))
        namespace, name, method = text(r"ROOT\CIMV2"), text("Win32_Process"), text("Create")
        _call(locator, _CONNECT_SERVER, namespace, None, None, None, _CONNECT_USE_MAX_WAIT, None, None, byref(services))
        ole32.CoSetProxyBlanket(services, _AUTHN_WINNT, 0, None, _AUTHN_LEVEL_CALL, _IMPERSONATE, None, 0)
        _call(services, _GET_OBJECT, name, 0, None, byref(process), None)
        _call(process, _GET_METHOD, method, 0, byref(signature), None)
        _call(signature, _SPAWN_INSTANCE, 0, byref(inputs))
        _call(inputs, _PUT, text("CommandLine"), 0, byref(_Variant(type=_VT_BSTR, value=text(command_line))), 0)
        _call(services, _EXEC_METHOD, name, method, 0, None, inputs, byref(outputs), None)
        result = _Variant()
        _call(outputs, _GET, text("ReturnValue"), 0, byref(result), None, None)
        return int(result.value or 0) & 0xFFFFFFFF


def _call(interface: c_void_p, place: int, *arguments: object) -> None:
    """Calls a COM method by its index in the method table, and raises OSError if it fails."""
    if sys.platform != "win32":
        raise OSError("This works only on Windows.")
    types = [ctypes.c_long if isinstance(argument, int) else c_void_p for argument in arguments]
    ctypes.WINFUNCTYPE(ctypes.HRESULT, *types)(place, "method")(interface, *arguments)


def _release(interface: c_void_p) -> None:
    if interface:
        _call(interface, _RELEASE)
