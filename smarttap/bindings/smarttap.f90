! The tap for Fortran 2018. Compile this file with the program, since a .mod file suits only the
! compiler that made it. smarttap.h documents the calls.
!
! Nothing here stops the program. The first failure since `begin` is kept, and `failed` and `error`
! tell of it. A step with a wrong call in it becomes a gap.
module smarttap
  use, intrinsic :: iso_c_binding, only: c_associated, c_char, c_double, c_f_pointer, c_float, &
    c_int, c_int32_t, c_int64_t, c_intptr_t, c_loc, c_null_char, c_null_ptr, c_ptr, c_size_t
  implicit none (type, external)
  private

  integer(c_int), parameter :: type_i32 = 4, type_i64 = 6, type_f32 = 8, type_f64 = 9
  integer(c_int), parameter :: fortran_order = 1
  integer(c_int64_t), parameter :: nan_bits = int(z"7FF8000000000000", c_int64_t)

  type, bind(c) :: slab_t
    integer(c_int) :: dimensions
    type(c_ptr) :: offset, extent
    type(c_ptr) :: stride = c_null_ptr
    integer(c_int) :: order = fortran_order
    type(c_ptr) :: memory_shape = c_null_ptr, memory_offset = c_null_ptr
  end type slab_t

  ! A column's copy. Its room is used again in the next step.
  type :: copy_t
    integer(c_int64_t), pointer, contiguous :: words(:) => null()
  end type copy_t

  type, public :: tap_t
    private
    type(c_ptr), public :: handle = c_null_ptr  ! For the calls of smarttap.h that are not here.
    character(:), allocatable :: failure
    character(:), allocatable :: arrays  ! Those declared in this step, each between spaces.
    integer(c_size_t) :: records = -1
    type(copy_t), allocatable :: copies(:)
    integer :: copies_used = 0
  contains
    procedure :: open => open_tap, close => close_tap, flush => flush_tap, end => end_step
    procedure :: active, failed, error, warning, box, units, attribute, phase
    procedure :: stop_requested, interval_requested, reserve
    procedure, private :: begin_i32, begin_i64
    procedure, private :: field_i32, field_i64, field_f32, field_f64
    procedure, private :: view_i32, view_i64, view_f32, view_f64
    procedure, private :: write_i32, write_i64, write_f32, write_f64
    procedure, private :: read_i32, read_i64, read_f32, read_f64
    generic :: begin => begin_i32, begin_i64
    ! A column from any array, section or expression. It is copied, since compilers pass some of
    ! those as temporaries.
    generic :: field => field_i32, field_i64, field_f32, field_f64
    ! A column that is read in place, by `end`, from a pointer. INTENT(INOUT) makes the compiler
    ! refuse a mere TARGET, since gfortran 12 would pass `particles%y` as the first component.
    generic :: view => view_i32, view_i64, view_f32, view_f64
    ! Cells of a global array of shape `extent`, from the indices `start` on, which count from 1.
    generic :: write => write_i32, write_i64, write_f32, write_f64
    generic :: read => read_i32, read_i64, read_f32, read_f64
  end type tap_t

  interface
    integer(c_int) function smarttap_open(tap, stream, rank, ranks) bind(c)
      import :: c_char, c_int, c_ptr
      implicit none (type, external)
      type(c_ptr), intent(out) :: tap
      character(kind=c_char), intent(in) :: stream(*)
      integer(c_int), value :: rank, ranks
    end function smarttap_open
    integer(c_int) function smarttap_active(tap) bind(c)
      import :: c_int, c_ptr
      implicit none (type, external)
      type(c_ptr), value :: tap
    end function smarttap_active
    integer(c_int) function smarttap_begin(tap, timestep, time) bind(c)
      import :: c_double, c_int, c_int64_t, c_ptr
      implicit none (type, external)
      type(c_ptr), value :: tap
      integer(c_int64_t), value :: timestep
      real(c_double), value :: time
    end function smarttap_begin
    integer(c_int) function smarttap_field(tap, name, code, first, stride) bind(c)
      import :: c_char, c_int, c_intptr_t, c_ptr
      implicit none (type, external)
      type(c_ptr), value :: tap, first
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int), value :: code
      integer(c_intptr_t), value :: stride
    end function smarttap_field
    integer(c_int) function smarttap_box(tap, lo, hi, tilt, boundary) bind(c)
      import :: c_char, c_double, c_int, c_ptr
      implicit none (type, external)
      type(c_ptr), value :: tap
      real(c_double), intent(in) :: lo(3), hi(3)
      real(c_double), intent(in), optional :: tilt(3)
      character(kind=c_char), intent(in) :: boundary(*)
    end function smarttap_box
    integer(c_int) function smarttap_units(tap, style) bind(c)
      import :: c_char, c_int, c_ptr
      implicit none (type, external)
      type(c_ptr), value :: tap
      character(kind=c_char), intent(in) :: style(*)
    end function smarttap_units
    integer(c_int) function smarttap_attribute(tap, name, number) bind(c)
      import :: c_char, c_double, c_int, c_ptr
      implicit none (type, external)
      type(c_ptr), value :: tap
      character(kind=c_char), intent(in) :: name(*)
      real(c_double), value :: number
    end function smarttap_attribute
    integer(c_int) function smarttap_array(tap, name, code, rank, extent) bind(c)
      import :: c_char, c_int, c_int64_t, c_ptr
      implicit none (type, external)
      type(c_ptr), value :: tap
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int), value :: code, rank
      integer(c_int64_t), intent(in) :: extent(*)
    end function smarttap_array
    integer(c_int) function smarttap_write(tap, name, slab, cells) bind(c)
      import :: c_char, c_int, c_ptr, slab_t
      implicit none (type, external)
      type(c_ptr), value :: tap, cells
      character(kind=c_char), intent(in) :: name(*)
      type(slab_t), intent(in) :: slab
    end function smarttap_write
    integer(c_int) function smarttap_read(tap, step, name, code, slab, cells) bind(c)
      import :: c_char, c_int, c_int64_t, c_ptr, slab_t
      implicit none (type, external)
      type(c_ptr), value :: tap, cells
      integer(c_int64_t), value :: step
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int), value :: code
      type(slab_t), intent(in) :: slab
    end function smarttap_read
    integer(c_int) function smarttap_end(tap, records) bind(c)
      import :: c_int, c_ptr, c_size_t
      implicit none (type, external)
      type(c_ptr), value :: tap
      integer(c_size_t), value :: records
    end function smarttap_end
    integer(c_int) function smarttap_abandon(tap, reason) bind(c)
      import :: c_char, c_int, c_ptr
      implicit none (type, external)
      type(c_ptr), value :: tap
      character(kind=c_char), intent(in) :: reason(*)
    end function smarttap_abandon
    integer(c_int) function smarttap_phase(tap, phase) bind(c)
      import :: c_int, c_ptr
      implicit none (type, external)
      type(c_ptr), value :: tap
      integer(c_int), value :: phase
    end function smarttap_phase
    integer(c_int) function smarttap_flush(tap) bind(c)
      import :: c_int, c_ptr
      implicit none (type, external)
      type(c_ptr), value :: tap
    end function smarttap_flush
    integer(c_int) function smarttap_close(tap) bind(c)
      import :: c_int, c_ptr
      implicit none (type, external)
      type(c_ptr), value :: tap
    end function smarttap_close
    type(c_ptr) function smarttap_error(tap) bind(c)
      import :: c_ptr
      implicit none (type, external)
      type(c_ptr), value :: tap
    end function smarttap_error
    type(c_ptr) function smarttap_warning(tap) bind(c)
      import :: c_ptr
      implicit none (type, external)
      type(c_ptr), value :: tap
    end function smarttap_warning
    integer(c_int) function smarttap_stop_requested(tap) bind(c)
      import :: c_int, c_ptr
      implicit none (type, external)
      type(c_ptr), value :: tap
    end function smarttap_stop_requested
    integer(c_int) function smarttap_interval_requested(tap) bind(c)
      import :: c_int, c_ptr
      implicit none (type, external)
      type(c_ptr), value :: tap
    end function smarttap_interval_requested
    integer(c_int) function smarttap_reserve(tap, bytes) bind(c)
      import :: c_int, c_ptr, c_size_t
      implicit none (type, external)
      type(c_ptr), value :: tap
      integer(c_size_t), value :: bytes
    end function smarttap_reserve
    integer(c_size_t) function strlen(text) bind(c)
      import :: c_ptr, c_size_t
      implicit none (type, external)
      type(c_ptr), value :: text
    end function strlen
  end interface

contains

  function to_c(text) result(ended)
    character(*), intent(in) :: text
    character(:), allocatable :: ended
    ended = trim(text)//c_null_char
  end function to_c

  function from_c(address) result(text)
    type(c_ptr), intent(in) :: address
    character(:), allocatable :: text
    character(kind=c_char), pointer :: letters(:)
    text = ""
    if (.not. c_associated(address)) return
    call c_f_pointer(address, letters, [strlen(address)])
    text = transfer(letters, repeat(" ", size(letters)))
  end function from_c

  subroutine fail(tap, message)
    class(tap_t), intent(inout) :: tap
    character(*), intent(in) :: message
    if (.not. tap%failed()) tap%failure = message
  end subroutine fail

  subroutine check(tap, code)
    class(tap_t), intent(inout) :: tap
    integer(c_int), intent(in) :: code
    if (code /= 0) call fail(tap, from_c(smarttap_error(tap%handle)))
  end subroutine check

  logical function failed(tap)
    class(tap_t), intent(in) :: tap
    failed = allocated(tap%failure)
  end function failed

  function error(tap) result(text)
    class(tap_t), intent(in) :: tap
    character(:), allocatable :: text
    text = ""
    if (tap%failed()) text = tap%failure
  end function error

  function warning(tap) result(text)
    class(tap_t), intent(in) :: tap
    character(:), allocatable :: text
    text = from_c(smarttap_warning(tap%handle))
  end function warning

  logical function active(tap)
    class(tap_t), intent(in) :: tap
    active = smarttap_active(tap%handle) /= 0
  end function active

  logical function stop_requested(tap)
    class(tap_t), intent(in) :: tap
    stop_requested = smarttap_stop_requested(tap%handle) /= 0
  end function stop_requested

  integer function interval_requested(tap)
    class(tap_t), intent(in) :: tap
    interval_requested = smarttap_interval_requested(tap%handle)
  end function interval_requested

  subroutine reserve(tap, bytes)
    class(tap_t), intent(inout) :: tap
    integer(c_int64_t), intent(in) :: bytes
    integer(c_int) :: code
    code = smarttap_reserve(tap%handle, int(bytes, c_size_t))
    call check(tap, code)
  end subroutine reserve

  subroutine open_tap(tap, stream, rank, ranks)
    class(tap_t), intent(out) :: tap
    character(*), intent(in) :: stream
    integer, intent(in) :: rank, ranks
    integer(c_int) :: code
    allocate (tap%copies(0))
    tap%arrays = " "
    code = smarttap_open(tap%handle, to_c(stream), int(rank, c_int), int(ranks, c_int))
    call check(tap, code)
  end subroutine open_tap

  subroutine close_tap(tap)
    class(tap_t), intent(inout) :: tap
    integer(c_int) :: code
    integer :: c
    if (.not. c_associated(tap%handle)) return
    code = smarttap_close(tap%handle)
    tap%handle = c_null_ptr
    call check(tap, code)
    do c = 1, size(tap%copies)
      deallocate (tap%copies(c)%words)
    end do
    deallocate (tap%copies)
  end subroutine close_tap

  subroutine flush_tap(tap)
    class(tap_t), intent(inout) :: tap
    call check(tap, smarttap_flush(tap%handle))
  end subroutine flush_tap

  subroutine phase(tap, computes)
    class(tap_t), intent(inout) :: tap
    logical, intent(in) :: computes
    call check(tap, smarttap_phase(tap%handle, merge(0_c_int, 1_c_int, computes)))
  end subroutine phase

  subroutine begin_i64(tap, timestep, time)
    class(tap_t), intent(inout) :: tap
    integer(c_int64_t), intent(in) :: timestep
    real(c_double), intent(in), optional :: time
    real(c_double) :: given
    given = transfer(nan_bits, given)
    if (present(time)) given = time
    if (tap%failed()) deallocate (tap%failure)
    tap%arrays = " "
    tap%records = -1
    tap%copies_used = 0
    call check(tap, smarttap_begin(tap%handle, timestep, given))
  end subroutine begin_i64

  subroutine begin_i32(tap, timestep, time)
    class(tap_t), intent(inout) :: tap
    integer(c_int32_t), intent(in) :: timestep
    real(c_double), intent(in), optional :: time
    call begin_i64(tap, int(timestep, c_int64_t), time)
  end subroutine begin_i32

  subroutine end_step(tap)
    class(tap_t), intent(inout) :: tap
    if (tap%failed()) then
      call check(tap, smarttap_abandon(tap%handle, to_c(tap%failure)))
    else
      call check(tap, smarttap_end(tap%handle, max(tap%records, 0_c_size_t)))
    end if
  end subroutine end_step

  subroutine box(tap, lo, hi, boundary, tilt)
    class(tap_t), intent(inout) :: tap
    real(c_double), intent(in) :: lo(3), hi(3)
    character(*), intent(in) :: boundary
    real(c_double), intent(in), optional :: tilt(3)
    call check(tap, smarttap_box(tap%handle, lo, hi, tilt, to_c(boundary)))
  end subroutine box

  subroutine units(tap, style)
    class(tap_t), intent(inout) :: tap
    character(*), intent(in) :: style
    call check(tap, smarttap_units(tap%handle, to_c(style)))
  end subroutine units

  subroutine attribute(tap, name, number)
    class(tap_t), intent(inout) :: tap
    character(*), intent(in) :: name
    real(c_double), intent(in) :: number
    call check(tap, smarttap_attribute(tap%handle, to_c(name), number))
  end subroutine attribute

  ! ---- What the four kinds of number share ----

  type(c_ptr) function room_for(tap, records)
    class(tap_t), intent(inout) :: tap
    integer(c_size_t), intent(in) :: records
    tap%copies_used = tap%copies_used + 1
    if (tap%copies_used > size(tap%copies)) tap%copies = [tap%copies, copy_t()]
    associate (copy => tap%copies(tap%copies_used))
      if (associated(copy%words)) then
        if (size(copy%words, kind=c_size_t) < records) deallocate (copy%words)
      end if
      if (.not. associated(copy%words)) allocate (copy%words(records + records/8 + 1))
      room_for = c_loc(copy%words)
    end associate
  end function room_for

  subroutine add_column(tap, name, code, records, first, last)
    class(tap_t), intent(inout) :: tap
    character(*), intent(in) :: name
    integer(c_int), intent(in) :: code
    integer(c_size_t), intent(in) :: records
    type(c_ptr), intent(in) :: first, last
    integer(c_intptr_t) :: stride
    if (tap%records >= 0 .and. records /= tap%records) then
      call fail(tap, "the column '"//trim(name)//"' is not as long as the others")
    end if
    tap%records = records
    stride = (transfer(last, stride) - transfer(first, stride))/max(records - 1, 1_c_size_t)
    call check(tap, smarttap_field(tap%handle, to_c(name), code, first, stride))
  end subroutine add_column

  ! `given`, or else `usual`, with one value for each dimension.
  function per_dimension(tap, name, usual, given) result(values)
    class(tap_t), intent(inout) :: tap
    character(*), intent(in) :: name
    integer, intent(in) :: usual(:)
    integer, intent(in), optional :: given(:)
    integer(c_int64_t) :: values(size(usual))
    values = usual
    if (.not. present(given)) return
    if (size(given) == size(usual)) then
      values = given
    else
      call fail(tap, "the extent and start of '"//trim(name)//"' need a value for each dimension")
    end if
  end function per_dimension

  recursive subroutine write_cells(tap, name, code, cells, counts, extent, start)
    class(tap_t), intent(inout) :: tap
    character(*), intent(in) :: name
    integer(c_int), intent(in) :: code
    type(c_ptr), intent(in) :: cells
    integer, intent(in) :: counts(:)
    integer, intent(in), optional :: extent(:), start(:)
    integer(c_int64_t), target :: whole(size(counts)), offset(size(counts)), own(size(counts))
    if (.not. tap%active()) return
    if (size(counts) == 0) then
      call write_cells(tap, name, code, cells, [1], extent, start)
      return
    end if
    own = counts
    whole = per_dimension(tap, name, counts, extent)
    offset = per_dimension(tap, name, 0*counts + 1, start) - 1
    if (index(tap%arrays, " "//trim(name)//" ") == 0) then
      tap%arrays = tap%arrays//trim(name)//" "
      call check(tap, smarttap_array(tap%handle, to_c(name), code, size(own, kind=c_int), whole))
    end if
    call check(tap, smarttap_write(tap%handle, to_c(name), &
                                   slab_t(size(own), c_loc(offset), c_loc(own)), cells))
  end subroutine write_cells

  recursive subroutine read_cells(tap, step, name, code, cells, counts, start)
    class(tap_t), intent(inout) :: tap
    integer, intent(in) :: step
    character(*), intent(in) :: name
    integer(c_int), intent(in) :: code
    type(c_ptr), intent(in) :: cells
    integer, intent(in) :: counts(:)
    integer, intent(in), optional :: start(:)
    integer(c_int64_t), target :: offset(size(counts)), own(size(counts))
    if (size(counts) == 0) then
      call read_cells(tap, step, name, code, cells, [1], start)
      return
    end if
    own = counts
    offset = per_dimension(tap, name, 0*counts + 1, start) - 1
    call check(tap, smarttap_read(tap%handle, int(step, c_int64_t), to_c(name), code, &
                                  slab_t(size(own), c_loc(offset), c_loc(own)), cells))
  end subroutine read_cells

  ! ---- The same four for each kind of number ----

  subroutine field_i32(tap, name, values)
    class(tap_t), intent(inout) :: tap
    character(*), intent(in) :: name
    integer(c_int32_t), intent(in) :: values(:)
    integer(c_int32_t), pointer :: copy(:)
    if (.not. tap%active()) return
    call c_f_pointer(room_for(tap, size(values, kind=c_size_t)), copy, shape(values, c_size_t))
    copy = values
    call view_i32(tap, name, copy)
  end subroutine field_i32

  subroutine view_i32(tap, name, values)
    class(tap_t), intent(inout) :: tap
    character(*), intent(in) :: name
    integer(c_int32_t), pointer, intent(inout) :: values(:)
    integer(c_size_t) :: first, last
    first = lbound(values, 1, c_size_t)
    last = ubound(values, 1, c_size_t)
    if (last < first) then
      call add_column(tap, name, type_i32, 0_c_size_t, c_null_ptr, c_null_ptr)
    else
      call add_column(tap, name, type_i32, last - first + 1, c_loc(values(first)), &
                      c_loc(values(last)))
    end if
  end subroutine view_i32

  subroutine write_i32(tap, name, cells, extent, start)
    class(tap_t), intent(inout) :: tap
    character(*), intent(in) :: name
    integer(c_int32_t), intent(in), contiguous, target :: cells(..)
    integer, intent(in), optional :: extent(:), start(:)
    call write_cells(tap, name, type_i32, c_loc(cells), shape(cells), extent, start)
  end subroutine write_i32

  subroutine read_i32(tap, step, name, cells, start)
    class(tap_t), intent(inout) :: tap
    integer, intent(in) :: step
    character(*), intent(in) :: name
    integer(c_int32_t), intent(inout), contiguous, target :: cells(..)
    integer, intent(in), optional :: start(:)
    call read_cells(tap, step, name, type_i32, c_loc(cells), shape(cells), start)
  end subroutine read_i32

  subroutine field_i64(tap, name, values)
    class(tap_t), intent(inout) :: tap
    character(*), intent(in) :: name
    integer(c_int64_t), intent(in) :: values(:)
    integer(c_int64_t), pointer :: copy(:)
    if (.not. tap%active()) return
    call c_f_pointer(room_for(tap, size(values, kind=c_size_t)), copy, shape(values, c_size_t))
    copy = values
    call view_i64(tap, name, copy)
  end subroutine field_i64

  subroutine view_i64(tap, name, values)
    class(tap_t), intent(inout) :: tap
    character(*), intent(in) :: name
    integer(c_int64_t), pointer, intent(inout) :: values(:)
    integer(c_size_t) :: first, last
    first = lbound(values, 1, c_size_t)
    last = ubound(values, 1, c_size_t)
    if (last < first) then
      call add_column(tap, name, type_i64, 0_c_size_t, c_null_ptr, c_null_ptr)
    else
      call add_column(tap, name, type_i64, last - first + 1, c_loc(values(first)), &
                      c_loc(values(last)))
    end if
  end subroutine view_i64

  subroutine write_i64(tap, name, cells, extent, start)
    class(tap_t), intent(inout) :: tap
    character(*), intent(in) :: name
    integer(c_int64_t), intent(in), contiguous, target :: cells(..)
    integer, intent(in), optional :: extent(:), start(:)
    call write_cells(tap, name, type_i64, c_loc(cells), shape(cells), extent, start)
  end subroutine write_i64

  subroutine read_i64(tap, step, name, cells, start)
    class(tap_t), intent(inout) :: tap
    integer, intent(in) :: step
    character(*), intent(in) :: name
    integer(c_int64_t), intent(inout), contiguous, target :: cells(..)
    integer, intent(in), optional :: start(:)
    call read_cells(tap, step, name, type_i64, c_loc(cells), shape(cells), start)
  end subroutine read_i64

  subroutine field_f32(tap, name, values)
    class(tap_t), intent(inout) :: tap
    character(*), intent(in) :: name
    real(c_float), intent(in) :: values(:)
    real(c_float), pointer :: copy(:)
    if (.not. tap%active()) return
    call c_f_pointer(room_for(tap, size(values, kind=c_size_t)), copy, shape(values, c_size_t))
    copy = values
    call view_f32(tap, name, copy)
  end subroutine field_f32

  subroutine view_f32(tap, name, values)
    class(tap_t), intent(inout) :: tap
    character(*), intent(in) :: name
    real(c_float), pointer, intent(inout) :: values(:)
    integer(c_size_t) :: first, last
    first = lbound(values, 1, c_size_t)
    last = ubound(values, 1, c_size_t)
    if (last < first) then
      call add_column(tap, name, type_f32, 0_c_size_t, c_null_ptr, c_null_ptr)
    else
      call add_column(tap, name, type_f32, last - first + 1, c_loc(values(first)), &
                      c_loc(values(last)))
    end if
  end subroutine view_f32

  subroutine write_f32(tap, name, cells, extent, start)
    class(tap_t), intent(inout) :: tap
    character(*), intent(in) :: name
    real(c_float), intent(in), contiguous, target :: cells(..)
    integer, intent(in), optional :: extent(:), start(:)
    call write_cells(tap, name, type_f32, c_loc(cells), shape(cells), extent, start)
  end subroutine write_f32

  subroutine read_f32(tap, step, name, cells, start)
    class(tap_t), intent(inout) :: tap
    integer, intent(in) :: step
    character(*), intent(in) :: name
    real(c_float), intent(inout), contiguous, target :: cells(..)
    integer, intent(in), optional :: start(:)
    call read_cells(tap, step, name, type_f32, c_loc(cells), shape(cells), start)
  end subroutine read_f32

  subroutine field_f64(tap, name, values)
    class(tap_t), intent(inout) :: tap
    character(*), intent(in) :: name
    real(c_double), intent(in) :: values(:)
    real(c_double), pointer :: copy(:)
    if (.not. tap%active()) return
    call c_f_pointer(room_for(tap, size(values, kind=c_size_t)), copy, shape(values, c_size_t))
    copy = values
    call view_f64(tap, name, copy)
  end subroutine field_f64

  subroutine view_f64(tap, name, values)
    class(tap_t), intent(inout) :: tap
    character(*), intent(in) :: name
    real(c_double), pointer, intent(inout) :: values(:)
    integer(c_size_t) :: first, last
    first = lbound(values, 1, c_size_t)
    last = ubound(values, 1, c_size_t)
    if (last < first) then
      call add_column(tap, name, type_f64, 0_c_size_t, c_null_ptr, c_null_ptr)
    else
      call add_column(tap, name, type_f64, last - first + 1, c_loc(values(first)), &
                      c_loc(values(last)))
    end if
  end subroutine view_f64

  subroutine write_f64(tap, name, cells, extent, start)
    class(tap_t), intent(inout) :: tap
    character(*), intent(in) :: name
    real(c_double), intent(in), contiguous, target :: cells(..)
    integer, intent(in), optional :: extent(:), start(:)
    call write_cells(tap, name, type_f64, c_loc(cells), shape(cells), extent, start)
  end subroutine write_f64

  subroutine read_f64(tap, step, name, cells, start)
    class(tap_t), intent(inout) :: tap
    integer, intent(in) :: step
    character(*), intent(in) :: name
    real(c_double), intent(inout), contiguous, target :: cells(..)
    integer, intent(in), optional :: start(:)
    call read_cells(tap, step, name, type_f64, c_loc(cells), shape(cells), start)
  end subroutine read_f64

end module smarttap
